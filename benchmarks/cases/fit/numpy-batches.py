import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
model = nn.Sequential(nn.Linear(16, 512), nn.ReLU(), nn.Linear(512, 16))
opt = torch.optim.SGD(model.parameters(), 0.001)
step = 0
while step < 120:
    t = np.linspace(0, 1, 32 + 400 * (step // 40))
    x = torch.from_numpy(np.sin(np.outer(t, np.arange(16)))).float()
    opt.zero_grad()
    F.mse_loss(model(x), x).backward()
    opt.step()
    step += 1
