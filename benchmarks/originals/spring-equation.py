import torch
import torch.nn as nn

net = nn.Sequential(nn.Linear(1, 20), nn.Tanh(), nn.Linear(20, 12), nn.Tanh(), nn.Linear(12, 1))
optimizer = torch.optim.Adam(net.parameters(), lr=5e-3)


def derivative(y, x):
    return torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True)[0]


for step in range(8):
    t = torch.linspace(0, 3, 25).unsqueeze(1)
    t.requires_grad_(True)
    position = net(t)
    velocity = derivative(position, t)
    acceleration = derivative(velocity, t)
    residual = acceleration + 4 * position
    loss = residual.pow(2).mean()
    loss = loss + (position[0, 0] - 1) ** 2 + velocity[0, 0] ** 2
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"{step}: {loss.item():.5f}")
