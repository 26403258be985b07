import numpy as np
import torch
import torch.nn as nn

n_components = 3
angles = np.random.uniform(-1, 1, 45)
reach = np.sin(3 * angles) + 0.1 * np.random.randn(45)
x = torch.tensor(reach, dtype=torch.float32).reshape(-1, 1)
y = torch.tensor(angles, dtype=torch.float32).reshape(-1, 1)

trunk = nn.Sequential(nn.Linear(1, 16), nn.Tanh())
head = nn.Linear(16, 3 * n_components)


def mixture_loss(params, target):
    logits, mean, log_std = params.chunk(3, dim=1)
    std = log_std.exp().clamp(min=0.01)
    z = (target - mean) / std
    log_density = -0.5 * z.pow(2) - std.log()
    log_density = log_density + torch.log_softmax(logits, dim=1)
    return -torch.logsumexp(log_density, dim=1).mean()


optimizer = torch.optim.Adam([*trunk.parameters(), *head.parameters()], lr=0.02)
for epoch in range(10):
    hidden = trunk(x)
    params = head(hidden)
    loss = mixture_loss(params, y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"negative log-likelihood {loss.item():.4f}")
