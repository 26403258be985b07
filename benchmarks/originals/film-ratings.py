import numpy as np
import torch
import torch.nn as nn

n_users, n_films, n_factors = 25, 40, 6
rng = np.random.default_rng(1)
table = np.column_stack(
    [rng.integers(n_users, size=150), rng.integers(n_films, size=150), rng.uniform(1, 5, size=150)]
)
users = torch.tensor(table[:, 0]).long()
films = torch.tensor(table[:, 1]).long()
ratings = torch.tensor(table[:, 2]).float()


class Factorization(nn.Module):
    def __init__(self):
        super().__init__()
        self.user_factors = nn.Embedding(n_users, n_factors)
        self.film_factors = nn.Embedding(n_films, n_factors)
        self.film_bias = nn.Embedding(n_films, 1)

    def forward(self, user, film):
        taste = self.user_factors(user)
        style = self.film_factors(film)
        score = (taste * style).sum(dim=1)
        score = score + self.film_bias(film).squeeze(1)
        return score


model = Factorization()
loss_fn = nn.MSELoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
for epoch in range(8):
    predictions = model(users, films)
    loss = loss_fn(predictions, ratings)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("RMSE", loss.sqrt().item())
