import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
field = nn.Sequential(nn.Linear(32, 256), nn.Tanh(), nn.Linear(256, 32))
opt = torch.optim.SGD(field.parameters(), 1e-4)
for step in range(4):
    state, time, dt = torch.randn(64, 32), 0.0, 0.5
    while time < 1.0:
        slope = field(state)
        dt = 0.02 / slope.abs().max().item()
        state = state + dt * slope
        time += dt
    opt.zero_grad()
    state.square().mean().backward()
    opt.step()
