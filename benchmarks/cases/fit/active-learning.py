import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
x = torch.randn(4000, 30)
y = (x.sum(1) > 0).long()
model = nn.Sequential(nn.Linear(30, 300), nn.ReLU(), nn.Linear(300, 2))
opt = torch.optim.Adam(model.parameters())
labelled = list(range(100))
for cycle in range(12):
    for step in range(8):
        opt.zero_grad()
        F.cross_entropy(model(x[labelled]), y[labelled]).backward()
        opt.step()
    with torch.no_grad():
        margins = torch.cat([model(part).diff().abs() for part in x.split(500)]).flatten().numpy()
    margins[labelled] = np.inf
    labelled += np.argsort(margins)[:250].tolist()
