import torch
from torch import nn

model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
true_weights = torch.randn(32, 1)
history = []
while True:
    inputs = torch.randn(64, 32)
    loss = nn.functional.mse_loss(model(inputs), inputs @ true_weights)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    history.append(loss)
