import torch
import torch.nn as nn
import torch.nn.functional as F

N_FEATURES, N_HIDDEN, N_LABELS = 15, 22, 6


class FocalLoss(nn.Module):
    def __init__(self, gamma=2.0):
        super().__init__()
        self.gamma = gamma

    def forward(self, logits, targets):
        bce = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        pt = bce.neg().exp()
        weight = (1 - pt).pow(self.gamma)
        weight = weight * (0.25 + 0.5 * targets)
        return (weight * bce).sum(dim=1).mean()


songs = torch.randn(32, N_FEATURES)
genres = (songs[:, :N_LABELS] > 0.5).float()
model = nn.Sequential(
    nn.Linear(N_FEATURES, N_HIDDEN),
    nn.ReLU(),
    nn.Dropout(0.2),
    nn.Linear(N_HIDDEN, N_LABELS),
)
criterion = FocalLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
for epoch in range(8):
    logits = model(songs)
    loss = criterion(logits, genres)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

model.eval()
chances = torch.sigmoid(model(songs)).detach().numpy()
print(f"loss {loss.item():.4f}, mean chance {chances.mean():.4f}")
