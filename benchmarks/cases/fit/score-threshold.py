import torch
from torch import nn

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
backbone, head = nn.Linear(32, 1), nn.Sequential(nn.Linear(32, 1024), nn.ReLU(), nn.Linear(1024, 4))
opt = torch.optim.SGD([*backbone.parameters(), *head.parameters()], 0.01)


def choose(scores, threshold):
    chosen = []
    for index, score in enumerate(scores):
        if score > threshold:
            chosen.append(index)
    return chosen or [0]


for step in range(10):
    proposals = torch.randn(2000, 32)
    scores = backbone(proposals).sigmoid().squeeze(1)
    boxes = head(proposals[choose(scores.tolist(), 0.3)])
    opt.zero_grad()
    (boxes.abs().mean() + scores.mean()).backward()
    opt.step()
