import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

inputs = torch.randn(20_000, 32)
labels = (inputs[:, 0] > 0).long()
loader = DataLoader(TensorDataset(inputs[1000:], labels[1000:]), batch_size=64, shuffle=True)
model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
for epoch in range(10_000):
    model.train()
    for batch, targets in loader:
        loss = nn.functional.cross_entropy(model(batch), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    model.eval()
    with torch.no_grad():
        accuracy = (model(inputs[:1000]).argmax(1) == labels[:1000]).float().mean()
    print(f"epoch {epoch}: {accuracy:.3f}")
