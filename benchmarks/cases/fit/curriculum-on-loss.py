import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
model = nn.Sequential(nn.Linear(8, 256), nn.ReLU(), nn.Linear(256, 8))
opt = torch.optim.Adam(model.parameters(), 0.01)
length = 2
for step in range(200):
    x = torch.randn(16, length, 8)
    loss = F.mse_loss(model(x), x)
    opt.zero_grad()
    loss.backward()
    opt.step()
    if loss.item() < 0.05 and length < 100:
        length += 2
