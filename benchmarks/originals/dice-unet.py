import torch
import torch.nn as nn
import torch.nn.functional as F


class UNet(nn.Module):
    def __init__(self, n_classes):
        super().__init__()
        self.enc = nn.Conv2d(1, 6, 3, padding=1)
        self.middle = nn.Conv2d(6, 10, 3, padding=1)
        self.up = nn.ConvTranspose2d(10, 6, 2, stride=2)
        self.dec = nn.Conv2d(12, 8, 3, padding=1)
        self.final = nn.Conv2d(8, n_classes, 1)

    def forward(self, x):
        skip = F.relu(self.enc(x))
        bottom = F.relu(self.middle(F.max_pool2d(skip, 2)))
        upsampled = self.up(bottom)
        merged = torch.cat([upsampled, skip], dim=1)
        return self.final(F.relu(self.dec(merged)))


def dice_loss(logits, masks):
    probs = logits.softmax(dim=1)
    truth = F.one_hot(masks, logits.shape[1]).permute(0, 3, 1, 2).float()
    overlap = (probs * truth).sum(dim=(2, 3))
    total = (probs + truth).sum(dim=(2, 3))
    return 1 - (2 * overlap / (total + 1)).mean()


scans = torch.rand(4, 1, 14, 14)
masks = (scans * 3).long().squeeze(1)
model = UNet(n_classes=3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(5):
    logits = model(scans)
    loss = F.cross_entropy(logits, masks)
    loss = loss + dice_loss(logits, masks)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
