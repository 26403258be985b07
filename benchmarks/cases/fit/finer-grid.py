import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
model = nn.Sequential(nn.Linear(16, 512), nn.ReLU(), nn.Linear(512, 16))
opt = torch.optim.SGD(model.parameters(), 0.001)
signal, step = torch.randn(1024, 16), 0
while step < 120:
    stride = max(1, 32 >> (step // 20))
    x = signal[::stride]
    opt.zero_grad()
    F.mse_loss(model(x), x).backward()
    opt.step()
    step += 1
