import numpy as np
import torch
import torch.nn as nn
from torch.utils.data import DataLoader, Dataset

np.random.seed(3)
features = np.random.rand(60, 7) * 10
prices = features @ np.random.rand(7) / 10
features = (features - features.mean(axis=0)) / features.std(axis=0)


class Houses(Dataset):
    def __init__(self, x, y):
        self.x = torch.from_numpy(x.astype(np.float32))
        self.y = torch.from_numpy(y.astype(np.float32)).view(-1, 1)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        return self.x[i], self.y[i]


loader = DataLoader(Houses(features, prices), batch_size=16, shuffle=True)
model = nn.Sequential(
    nn.Linear(features.shape[1], 20),
    nn.Tanh(),
    nn.Dropout(0.1),
    nn.Linear(20, 1),
)
criterion = nn.MSELoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
for epoch in range(3):
    total = 0
    for inputs, targets in loader:
        optimizer.zero_grad()
        outputs = model(inputs)
        loss = criterion(outputs, targets)
        loss.backward()
        optimizer.step()
        total += loss.item()
    print(f"Epoch {epoch + 1}, loss {total / len(loader):.4f}")
