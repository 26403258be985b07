import numpy as np
import torch
import torch.nn as nn

series = np.sin(np.linspace(0, 12, 70)) + 0.05 * np.random.randn(70)
lookback = 10
windows = np.array([series[i : i + lookback] for i in range(len(series) - lookback)])
x_train = torch.from_numpy(windows).float().unsqueeze(-1)
y_train = torch.from_numpy(series[lookback:]).float().unsqueeze(1)


class Forecaster(nn.Module):
    def __init__(self, input_size, hidden_size, num_layers):
        super().__init__()
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.lstm = nn.LSTM(input_size, hidden_size, num_layers=num_layers, batch_first=True)
        self.fc = nn.Linear(hidden_size, 1)

    def forward(self, x):
        h0 = torch.zeros(self.num_layers, x.size(0), self.hidden_size)
        c0 = torch.zeros(self.num_layers, x.size(0), self.hidden_size)
        out, _ = self.lstm(x, (h0, c0))
        return self.fc(out[:, -1, :])


model = Forecaster(input_size=1, hidden_size=16, num_layers=2)
criterion = nn.MSELoss()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for epoch in range(6):
    prediction = model(x_train)
    loss = criterion(prediction, y_train)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("train MSE:", loss.item())
