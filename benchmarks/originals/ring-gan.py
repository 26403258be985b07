import torch
import torch.nn as nn

noise_dim, data_dim, batch_size = 6, 2, 20

generator = nn.Sequential(nn.Linear(noise_dim, 16), nn.ReLU(), nn.Linear(16, data_dim))
discriminator = nn.Sequential(
    nn.Linear(data_dim, 24),
    nn.LeakyReLU(0.2),
    nn.Linear(24, 1),
    nn.Sigmoid(),
)
opt_g = torch.optim.Adam(generator.parameters(), lr=2e-3)
opt_d = torch.optim.Adam(discriminator.parameters(), lr=2e-3)
criterion = nn.BCELoss()
real_labels = torch.ones(batch_size, 1)
fake_labels = torch.zeros(batch_size, 1)

for step in range(6):
    angle = torch.rand(batch_size) * 6.28
    real = torch.stack([angle.cos(), angle.sin()], dim=1)
    noise = torch.randn(batch_size, noise_dim)
    fake = generator(noise)

    opt_d.zero_grad()
    loss_real = criterion(discriminator(real), real_labels)
    loss_fake = criterion(discriminator(fake.detach()), fake_labels)
    loss_d = loss_real + loss_fake
    loss_d.backward()
    opt_d.step()

    opt_g.zero_grad()
    loss_g = criterion(discriminator(fake), real_labels)
    loss_g.backward()
    opt_g.step()
    print(f"D {loss_d.item():.4f} G {loss_g.item():.4f}")
