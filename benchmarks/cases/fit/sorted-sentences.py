import random

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
sentences = sorted(
    (torch.randint(1, 900, (random.choice([8] * 12 + [24, 96]),)) for _ in range(1600)), key=len
)


def collate(batch):
    return nn.utils.rnn.pad_sequence(batch, batch_first=True)


model = nn.Sequential(nn.Embedding(900, 32), nn.Linear(32, 900))
opt = torch.optim.Adam(model.parameters())
for epoch in range(2):
    for tokens in DataLoader(sentences, 16, collate_fn=collate):
        opt.zero_grad()
        F.cross_entropy(
            model(tokens[:, :-1]).transpose(1, 2), tokens[:, 1:], ignore_index=0
        ).backward()
        opt.step()
