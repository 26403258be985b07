import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
blocks, head = nn.ModuleList([nn.Linear(128, 128)]), nn.Linear(128, 1)
opt = torch.optim.SGD([*blocks.parameters(), *head.parameters()], 0.01)
seen = 0
while seen < 51200:
    x = torch.randn(256, 128)
    seen += len(x)
    for block in blocks:
        x = x + block(x).tanh()
    opt.zero_grad()
    head(x).square().mean().backward()
    opt.step()
    if seen % 5120 == 0:
        blocks.append(nn.Linear(128, 128))
        opt.add_param_group({"params": blocks[-1].parameters()})
