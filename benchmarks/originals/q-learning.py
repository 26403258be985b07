import copy

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F


class QNetwork(nn.Module):
    def __init__(self, state_size, action_size):
        super().__init__()
        self.layer1 = nn.Linear(state_size, 32)
        self.layer2 = nn.Linear(32, action_size)

    def forward(self, state):
        hidden = F.relu(self.layer1(state))
        return self.layer2(hidden)


policy_net = QNetwork(5, 3)
target_net = copy.deepcopy(policy_net)
optimizer = torch.optim.Adam(policy_net.parameters(), lr=1e-2)


def learn(batch_size=16, gamma=0.9):
    states = torch.from_numpy(np.random.randn(batch_size, 5)).float()
    actions = torch.from_numpy(np.random.randint(3, size=batch_size))
    rewards = torch.tensor(np.random.rand(batch_size), dtype=torch.float32)
    next_states = states + 0.1 * torch.randn_like(states)
    q_values = policy_net(states)
    chosen = q_values.gather(1, actions.unsqueeze(1)).squeeze(1)
    best_next = target_net(next_states).max(dim=1)[0].detach()
    expected = rewards + gamma * best_next
    loss = F.smooth_l1_loss(chosen, expected)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


for episode in range(8):
    print(f"episode {episode}: {learn():.4f}")
