import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
embed, message = nn.Linear(8, 4), nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 1))
opt = torch.optim.Adam([*embed.parameters(), *message.parameters()])
nodes = torch.randn(200, 8)
for step in range(5):
    z = embed(nodes)
    distances = torch.cdist(z, z).detach().numpy()
    edges = torch.tensor(np.argwhere(distances < 0.7 * distances.max())).T
    opt.zero_grad()
    message(torch.cat([z[edges[0]], z[edges[1]]], 1)).square().mean().backward()
    opt.step()
