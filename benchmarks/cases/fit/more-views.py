import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
model = nn.Sequential(nn.Linear(16, 512), nn.ReLU(), nn.Linear(512, 16))
opt = torch.optim.SGD(model.parameters(), 0.001)
for i, (x,) in enumerate(DataLoader(TensorDataset(torch.randn(3840, 16)), 32)):
    views = torch.cat([x] * (1 + 8 * (i // 40)))
    opt.zero_grad()
    F.mse_loss(model(views + torch.randn_like(views)), views).backward()
    opt.step()
