import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256))
opt = torch.optim.SGD(model.parameters(), 0.01)
snapshots, step = [], 0
while step < 600:
    x = torch.randn(16, 256)
    opt.zero_grad()
    F.mse_loss(model(x), x).backward()
    opt.step()
    step += 1
    if step % 20 == 0:
        snapshots.append({name: each.clone() for name, each in model.state_dict().items()})
