import random
from collections import deque

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
net = nn.Sequential(nn.Linear(8, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 3))
opt, buffer = torch.optim.Adam(net.parameters()), deque(maxlen=1000)
state, frames = np.zeros(8, dtype=np.float32), 0
while frames < 450:
    frames += 1
    with torch.no_grad():
        action = (
            random.randrange(3)
            if random.random() < 0.1
            else net(torch.tensor(state)).argmax().item()
        )
    following = np.tanh(state + np.random.randn(8) + action).astype(np.float32)
    buffer.append((state, action, float(following[0]), following))
    state = following
    if len(buffer) >= 256:
        states, actions, rewards, nexts = map(np.array, zip(*random.sample(buffer, 256)))
        values = net(torch.tensor(states)).gather(1, torch.tensor(actions)[:, None])[:, 0]
        target = (
            torch.tensor(rewards).float() + 0.9 * net(torch.tensor(nexts)).max(1).values.detach()
        )
        opt.zero_grad()
        F.smooth_l1_loss(values, target).backward()
        opt.step()
