import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
layers = nn.Sequential(*(nn.Sequential(nn.Linear(128, 128), nn.Tanh()) for _ in range(9)))
opt = torch.optim.Adam(layers.parameters())
step = 0
while step < 120:
    for index, layer in enumerate(layers):
        layer.requires_grad_(index >= 8 - 4 * (step // 40))
    opt.zero_grad()
    layers(torch.randn(256, 128)).square().mean().backward()
    opt.step()
    step += 1
