import numpy as np
import torch
from torch import nn

NUM_CLASSES = 5
photos = np.random.randint(0, 256, size=(20, 12, 12, 3), dtype=np.uint8)
classes = np.random.randint(0, NUM_CLASSES, size=20).astype(np.int32)

inputs = torch.from_numpy(photos / 255).float()
inputs = inputs.permute(0, 3, 1, 2)
targets = torch.from_numpy(classes).long()

model = nn.Sequential(
    nn.Conv2d(3, 8, kernel_size=3, padding=1),
    nn.BatchNorm2d(8),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Conv2d(8, 16, kernel_size=3, stride=2, padding=1),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(16 * 3 * 3, NUM_CLASSES),
)
loss_fn = nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for step in range(6):
    logits = model(inputs)
    loss = loss_fn(logits, targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, round(loss.item(), 4))
