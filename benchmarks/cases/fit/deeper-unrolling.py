import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
model = nn.Sequential(nn.Linear(16, 512), nn.ReLU(), nn.Linear(512, 16))
opt = torch.optim.SGD(model.parameters(), 0.001)
update = 0
while update < 120:
    state, depth = torch.randn(64, 16), 0
    while depth < 1 + 4 * (update // 40):
        state = state + model(state)
        depth += 1
    opt.zero_grad()
    state.square().mean().backward()
    opt.step()
    update += 1
