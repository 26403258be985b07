import torch
import torch.nn as nn
from torch.distributions import Categorical

obs_dim, hidden_dim, n_actions = 4, 18, 3


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(obs_dim, hidden_dim)
        self.actor = nn.Linear(hidden_dim, n_actions)
        self.critic = nn.Linear(hidden_dim, 1)

    def forward(self, obs):
        features = self.body(obs).tanh()
        probs = torch.softmax(self.actor(features), dim=-1)
        value = self.critic(features).squeeze(-1)
        return probs, value


model = ActorCritic()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for update in range(8):
    obs = torch.randn(14, obs_dim)
    probs, values = model(obs)
    dist = Categorical(probs)
    actions = dist.sample()
    rewards = (actions == obs[:, :n_actions].argmax(dim=1)).float()
    advantage = rewards - values
    loss = -(dist.log_prob(actions) * advantage.detach()).mean()
    loss = loss + 0.5 * advantage.pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"update {update} loss {loss.item():.4f}")
