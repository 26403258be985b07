import random

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
model = nn.Sequential(nn.Conv2d(3, 16, 1), nn.SiLU(), nn.Conv2d(16, 1, 1))
opt = torch.optim.SGD(model.parameters(), 0.01)
size = 32
for batch, (images,) in enumerate(DataLoader(TensorDataset(torch.rand(1200, 3, 8, 8)), 8)):
    if batch % 10 == 9:
        size = random.randrange(2, 7) * 16
    images = F.interpolate(images, (size, size))
    opt.zero_grad()
    model(images).square().mean().backward()
    opt.step()
