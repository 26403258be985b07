import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

rng = np.random.default_rng(0)
centres = rng.normal(size=(3, 4))
species = rng.integers(0, 3, size=120)
measures = centres[species] + 0.4 * rng.normal(size=(120, 4))

X = torch.tensor(measures, dtype=torch.float32)
y = torch.tensor(species, dtype=torch.long)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Linear(4, 24)
        self.fc2 = nn.Linear(24, 12)
        self.fc3 = nn.Linear(12, 3)

    def forward(self, x):
        x = F.relu(self.fc1(x))
        x = F.relu(self.fc2(x))
        return self.fc3(x)


model = Net()
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for epoch in range(12):
    optimizer.zero_grad()
    outputs = model(X)
    loss = criterion(outputs, y)
    loss.backward()
    optimizer.step()

predicted = model(X).argmax(dim=1)
accuracy = (predicted == y).float().mean()
print(f"loss {loss.item():.4f} accuracy {accuracy.item():.3f}")
