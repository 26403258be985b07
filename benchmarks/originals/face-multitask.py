import torch
import torch.nn as nn
import torch.nn.functional as F


class FaceNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 8, 3),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(2),
        )
        self.squeeze = nn.Linear(32, 20)
        self.gate = nn.Linear(20, 20)
        self.age_head = nn.Linear(20, 1)
        self.mood_head = nn.Linear(20, 5)

    def forward(self, faces):
        maps = self.features(faces)
        flat = maps.flatten(1)
        shared = torch.tanh(self.squeeze(flat))
        shared = shared * self.gate(shared).sigmoid()
        return self.age_head(shared).squeeze(1), self.mood_head(shared)


faces = torch.rand(9, 3, 10, 10)
ages = torch.randint(18, 70, (9,)).float() / 100
moods = torch.randint(0, 5, (9,))
model = FaceNet()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(6):
    age_pred, mood_logits = model(faces)
    age_loss = F.l1_loss(age_pred, ages)
    mood_loss = F.cross_entropy(mood_logits, moods)
    loss = age_loss + mood_loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"age {age_loss.item():.4f} mood {mood_loss.item():.4f}")
