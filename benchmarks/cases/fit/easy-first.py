import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
model = nn.Sequential(nn.Linear(16, 512), nn.ReLU(), nn.Linear(512, 16))
opt = torch.optim.SGD(model.parameters(), 0.001)
x, difficulty = torch.randn(1500, 16), torch.rand(1500)
for batch, _ in enumerate(DataLoader(range(120))):
    limit = 0.05 + 0.3 * (batch // 35)
    easy = x[difficulty < limit]
    opt.zero_grad()
    F.mse_loss(model(easy), easy).backward()
    opt.step()
