import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
class Sums(torch.utils.data.Dataset):
    def __init__(self):
        self.length = 4

    def set_epoch(self, epoch):
        self.length = 4 * 2 ** (epoch // 5)

    def __len__(self):
        return 128

    def __getitem__(self, index):
        digits = np.random.randint(0, 10, self.length)
        return torch.from_numpy(digits), torch.from_numpy(digits.cumsum() % 10)


data = Sums()
model = nn.Sequential(nn.Embedding(10, 64), nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10))
opt = torch.optim.Adam(model.parameters())
for epoch in range(25):
    data.set_epoch(epoch)
    for x, y in DataLoader(data, 32):
        opt.zero_grad()
        F.cross_entropy(model(x).transpose(1, 2), y).backward()
        opt.step()
