import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
x, y = torch.randn(4096, 64), torch.randint(10, (4096,))
model = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 10))
opt = torch.optim.SGD(model.parameters(), 0.01)
for epoch in range(5):
    with torch.no_grad():
        losses = F.cross_entropy(model(x), y, reduction="none").numpy()
    hard = losses > np.percentile(losses, 10)
    opt.zero_grad()
    F.cross_entropy(model(x[hard]), y[hard]).backward()
    opt.step()
