import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
points = nn.Parameter(torch.randn(200, 3))
target = torch.randn(300, 3)
opt = torch.optim.SGD([points], 0.01)
for step in range(1, 200):
    opt.zero_grad()
    (points[:, None] - target).square().sum(2).min(1).values.mean().backward()
    opt.step()
    if step % 40 == 0:
        moving = points.grad.norm(dim=1) > 1e-7
        points = nn.Parameter(torch.cat([points.detach(), points.detach()[moving] + 0.01]))
        opt = torch.optim.SGD([points], 0.01)
