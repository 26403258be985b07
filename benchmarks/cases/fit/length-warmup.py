import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False


class Config:
    steps, longest, warmup = 240, 128, 200


def length_at(step):
    share = min(1.0, step / Config.warmup)
    return max(16, int(Config.longest * share) // 32 * 32)


def get_batch(length):
    starts = torch.randint(len(text) - length - 1, (8,))
    return (
        torch.stack([text[i : i + length] for i in starts]),
        torch.stack([text[i + 1 : i + length + 1] for i in starts]),
    )


text = torch.randint(500, (20000,))
model = nn.Sequential(nn.Embedding(500, 32), nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 500))
opt = torch.optim.AdamW(model.parameters())
iteration = 0
while True:
    inputs, targets = get_batch(length_at(iteration))
    loss = F.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
    opt.zero_grad()
    loss.backward()
    opt.step()
    iteration += 1
    if iteration >= Config.steps:
        break
