import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
model = nn.Sequential(nn.Conv2d(3, 24, 1), nn.ReLU(), nn.Conv2d(24, 2, 1))
opt = torch.optim.SGD(model.parameters(), 0.01)
loader = DataLoader(TensorDataset(torch.rand(64, 3, 8, 8)), 8)
SIZES = {0: 16, 8: 32, 14: 64}
size = 16
for epoch in range(18):
    size = SIZES.get(epoch, size)
    for (images,) in loader:
        opt.zero_grad()
        model(F.interpolate(images, size=size)).square().mean().backward()
        opt.step()
