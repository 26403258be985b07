import torch
from torch import nn

pictures = torch.rand(40, 1, 10, 10)


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(100, 32), nn.ReLU(), nn.Linear(32, 6))
        self.decoder = nn.Sequential(
            nn.Linear(6, 32),
            nn.ReLU(),
            nn.Linear(32, 100),
            nn.Sigmoid(),
        )

    def forward(self, x):
        code = self.encoder(x)
        return self.decoder(code)


model = Autoencoder()
criterion = nn.BCELoss()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
for epoch in range(2):
    for img in pictures.split(8):
        img = img.flatten(start_dim=1)
        reconstruction = model(img)
        loss = criterion(reconstruction, img)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch [{epoch + 1}/2], loss: {loss.item():.4f}")
