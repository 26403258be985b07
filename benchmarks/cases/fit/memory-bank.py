import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
encoder = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 64))
opt = torch.optim.Adam(encoder.parameters())
bank = torch.zeros(0, 64)
for (x,) in DataLoader(TensorDataset(torch.randn(6400, 64)), 64):
    query, key = encoder(x), encoder(x + 0.1 * torch.randn_like(x)).detach()
    logits = query @ torch.cat([key, bank]).T
    loss = F.cross_entropy(logits, torch.arange(len(x)))
    opt.zero_grad()
    loss.backward()
    opt.step()
    bank = torch.cat([bank, key])
