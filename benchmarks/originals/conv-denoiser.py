import torch
import torch.nn as nn
import torch.nn.functional as F


class Denoiser(nn.Module):
    def __init__(self, channels=3, width=6):
        super().__init__()
        self.down1 = nn.Conv2d(channels, width, 3, stride=2, padding=1)
        self.down2 = nn.Conv2d(width, width * 2, 3, stride=2, padding=1)
        self.up1 = nn.ConvTranspose2d(width * 2, width, 3, stride=2, padding=1, output_padding=1)
        self.up2 = nn.ConvTranspose2d(width, channels, 2, stride=2)

    def forward(self, x):
        x = F.relu(self.down1(x))
        x = F.relu(self.down2(x))
        x = F.relu(self.up1(x))
        return torch.sigmoid(self.up2(x))


model = Denoiser()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
clean = torch.rand(5, 3, 16, 16)
losses = []
for step in range(6):
    noisy = (clean + 0.2 * torch.randn_like(clean)).clamp(0, 1)
    restored = model(noisy)
    loss = F.mse_loss(restored, clean)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(losses)
