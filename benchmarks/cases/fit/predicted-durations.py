import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
duration = nn.Linear(32, 1)
decoder = nn.Sequential(nn.Linear(32, 512), nn.ReLU(), nn.Linear(512, 80))
nn.init.constant_(duration.bias, 3.0)
opt = torch.optim.Adam(decoder.parameters())
for step in range(5):
    sounds = torch.randn(60, 32)
    frames = duration(sounds).exp().round().long().clamp(min=1).flatten()
    stretched = torch.cat([each.expand(n, -1) for each, n in zip(sounds, frames.tolist())])
    opt.zero_grad()
    decoder(stretched).abs().mean().backward()
    opt.step()
