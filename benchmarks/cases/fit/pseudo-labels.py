import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
x = torch.randn(6000, 32)
y = (x[:, 0] > 0).long()
model = nn.Sequential(nn.Linear(32, 512), nn.ReLU(), nn.Linear(512, 2))
opt = torch.optim.Adam(model.parameters(), 1e-2)
for step in range(40):
    opt.zero_grad()
    F.cross_entropy(model(x[:128]), y[:128]).backward()
    opt.step()
probs = []
with torch.no_grad():
    for chunk in x.split(200):
        probs.append(model(chunk).softmax(1).numpy())
probs = np.concatenate(probs)
sure = probs.max(axis=1) > 0.95
extra_x = torch.from_numpy(x.numpy()[sure])
extra_y = torch.from_numpy(probs.argmax(1)[sure])
opt.zero_grad()
F.cross_entropy(model(extra_x), extra_y).backward()
opt.step()
