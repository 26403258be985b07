import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(16, 512), nn.ReLU(), nn.Linear(512, 16))
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, x):
        self.steps += 1
        return self.layers(x.repeat(1 + 8 * (int(self.steps) // 40), 1))


model = Net()
opt = torch.optim.SGD(model.parameters(), 0.001)
for step in range(119):
    opt.zero_grad()
    model(torch.randn(32, 16)).square().mean().backward()
    opt.step()
