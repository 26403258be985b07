import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False


class EarlyStopping:
    def __init__(self, patience=3):
        self.patience, self.best, self.counter, self.stop = patience, None, 0, False

    def __call__(self, value):
        if self.best is None or value < self.best - 1e-4:
            self.best, self.counter = value, 0
        else:
            self.counter += 1
            if self.counter >= self.patience:
                self.stop = True


def evaluate(model, loader):
    model.eval()
    total, predictions, labels = 0.0, [], []
    with torch.no_grad():
        for x, y in loader:
            out = model(x)
            total += F.cross_entropy(out, y).item() * x.size(0)
            predictions.extend(out.argmax(1).tolist())
            labels.extend(y.tolist())
    matrix = np.zeros((5, 5), dtype=int)
    for label, prediction in zip(labels, predictions):
        matrix[label, prediction] += 1
    return total / len(loader.dataset), np.trace(matrix) / matrix.sum()


x = torch.randn(3000, 100)
data = TensorDataset(x, x[:, :5].argmax(1))
train, valid = (
    DataLoader(Subset(data, range(2000)), 64, shuffle=True),
    DataLoader(Subset(data, range(2000, 3000)), 300),
)
model = nn.Sequential(
    nn.Linear(100, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Dropout(0.2), nn.Linear(512, 5)
)
opt = torch.optim.AdamW(model.parameters())
scheduler, stopper = torch.optim.lr_scheduler.ReduceLROnPlateau(opt), EarlyStopping()
for epoch in range(10):
    model.train()
    for i, (inputs, targets) in enumerate(train):
        opt.zero_grad()
        loss = F.cross_entropy(model(inputs), targets)
        loss.backward()
        opt.step()
        if i % 10 == 0:
            print(epoch, i, loss.item())
    loss, accuracy = evaluate(model, valid)
    scheduler.step(loss)
    stopper(loss)
    if stopper.stop:
        break
