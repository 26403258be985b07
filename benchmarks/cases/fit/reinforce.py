import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False


class Walk:
    def reset(self):
        self.position, self.time = 0, 0
        return np.zeros(4, dtype=np.float32)

    def step(self, action):
        self.position += 1 if action == 1 else -1
        self.time += 1
        done = abs(self.position) > 12 or self.time == 300
        return np.full(4, self.position / 12, dtype=np.float32), 1.0, done


policy = nn.Sequential(nn.Linear(4, 4096), nn.Tanh(), nn.Linear(4096, 2))
opt, env = torch.optim.SGD(policy.parameters(), 1e-7), Walk()
for episode in range(6):
    state, done, log_probs = env.reset(), False, []
    while not done:
        choice = torch.distributions.Categorical(logits=policy(torch.from_numpy(state)) * 0.1)
        action = choice.sample()
        log_probs.append(choice.log_prob(action))
        state, reward, done = env.step(action.item())
    opt.zero_grad()
    (-torch.stack(log_probs).sum()).backward()
    opt.step()
