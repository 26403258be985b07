import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(
            nn.Conv2d(3, 8, 1),
            nn.ReLU(),
            nn.Conv2d(8, 8, 1),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(8, 4),
        )
        self.opt = torch.optim.SGD(self.model.parameters(), 0.1)
        self.seen = 0

    @property
    def resolution(self):
        return 16 * 2 ** min(self.seen // 1200, 2)

    def fit(self, loader):
        for epoch in range(6):
            for images, labels in loader:
                images = F.interpolate(images, size=self.resolution)
                self.opt.zero_grad()
                F.cross_entropy(self.model(images), labels).backward()
                self.opt.step()
                self.seen += len(images)


Trainer().fit(
    DataLoader(TensorDataset(torch.rand(480, 3, 8, 8), torch.randint(4, (480,))), 16, shuffle=True)
)
