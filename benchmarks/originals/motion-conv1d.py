import numpy as np
import torch
import torch.nn as nn

n_steps, n_sensors, n_activities = 20, 3, 4
recordings = np.random.randn(18, n_steps, n_sensors)
activities = np.arange(18) % n_activities


class MotionNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv1d(in_channels=n_sensors, out_channels=8, kernel_size=5, padding=2)
        self.conv2 = nn.Conv1d(in_channels=8, out_channels=12, kernel_size=3)
        self.act = nn.ReLU()
        self.fc = nn.Linear(in_features=12, out_features=n_activities)

    def forward(self, x):
        x = x.transpose(1, 2)
        x = self.act(self.conv1(x))
        x = self.act(self.conv2(x))
        x = x.mean(dim=2)
        return self.fc(x)


model = MotionNet()
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for epoch in range(2):
    for i in range(0, 18, 6):
        signals = torch.tensor(recordings[i : i + 6], dtype=torch.float32)
        labels = torch.tensor(activities[i : i + 6])
        outputs = model(signals)
        loss = criterion(outputs, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    _, guesses = torch.max(outputs, dim=1)
    print(epoch, loss.item(), (guesses == labels).sum().item())
