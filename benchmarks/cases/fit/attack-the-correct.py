import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
x = torch.randn(5000, 40)
y = x[:, :20].argmax(1)
model = nn.Sequential(nn.Linear(40, 400), nn.ReLU(), nn.Linear(400, 20))
opt = torch.optim.Adam(model.parameters(), 0.01)
for step in range(150):
    rows = torch.randint(5000, (128,))
    opt.zero_grad()
    F.cross_entropy(model(x[rows]), y[rows]).backward()
    opt.step()
with torch.no_grad():
    predicted = torch.cat([model(part).argmax(1) for part in x.split(250)])
correct = predicted == y
attacked = x[correct].requires_grad_()
F.cross_entropy(model(attacked), y[correct]).backward()
print(attacked.grad.sign().shape)
