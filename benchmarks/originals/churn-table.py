import numpy as np
import torch
import torch.nn as nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
usage = torch.FloatTensor(np.random.randn(50, 6))
plan = torch.LongTensor(np.random.randint(0, 9, 50))
left = (usage[:, 0] + usage[:, 1] > 0).float()


class Churn(nn.Module):
    def __init__(self, n_numeric, n_plans, plan_dim=3, hidden=16):
        super().__init__()
        self.plans = nn.Embedding(n_plans, plan_dim)
        self.norm = nn.BatchNorm1d(n_numeric)
        self.hidden = nn.Linear(n_numeric + plan_dim, hidden)
        self.relu = nn.ReLU()
        self.output = nn.Linear(hidden, 1)

    def forward(self, numeric, category):
        embedded = self.plans(category)
        scaled = self.norm(numeric)
        joined = torch.cat((scaled, embedded), dim=1)
        activated = self.relu(self.hidden(joined))
        return torch.sigmoid(self.output(activated))


model = Churn(6, 9).to(device)
criterion = nn.BCELoss()
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for epoch in range(8):
    optimizer.zero_grad()
    chance = model(usage.to(device), plan.to(device))
    loss = criterion(chance, left.unsqueeze(1).to(device))
    loss.backward()
    optimizer.step()

correct = ((chance.squeeze(1) > 0.5) == left.to(device)).sum().item()
print(f"loss {loss.item():.4f}, {correct} of {len(left)} right")
