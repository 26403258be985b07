import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
def batches(data, steps):
    size = 32
    for step in range(steps):
        if step and step % 50 == 0:
            size *= 2
        yield data[torch.randint(len(data), (size,))]


model = nn.Sequential(nn.Linear(32, 512), nn.ReLU(), nn.Linear(512, 32))
opt = torch.optim.Adam(model.parameters())
for x in batches(torch.randn(2000, 32), 300):
    opt.zero_grad()
    F.mse_loss(model(x), x).backward()
    opt.step()
