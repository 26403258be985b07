import torch
from torch import nn

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
dynamics = nn.Sequential(nn.Linear(16, 128), nn.Tanh(), nn.Linear(128, 16))
opt = torch.optim.Adam(dynamics.parameters())
horizon = 1
for update in range(150):
    state, loss = torch.randn(128, 16), 0
    for t in range(horizon):
        state = state + 0.1 * dynamics(state)
        loss = loss + state.square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    if (update + 1) % 30 == 0:
        horizon = min(2 * horizon, 16)
