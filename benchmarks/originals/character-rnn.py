import torch
import torch.nn as nn

text = "the rain in the hills feeds the rivers of the plain " * 4
chars = sorted(set(text))
n_chars = len(chars)
batch_size, seq_len, n_hidden = 4, 10, 24
encoded = torch.tensor([chars.index(c) for c in text]).view(batch_size, -1)


class CharRNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(n_chars, n_hidden, batch_first=True)
        self.decoder = nn.Linear(n_hidden, n_chars)

    def forward(self, x, hidden):
        x = nn.functional.one_hot(x, num_classes=n_chars).float()
        out, hidden = self.gru(x, hidden)
        out = out.reshape(-1, n_hidden)
        return self.decoder(out), hidden


model = CharRNN()
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.RMSprop(model.parameters(), lr=0.005)
hidden = torch.zeros(1, batch_size, n_hidden)
for start in range(0, 50, seq_len):
    inputs = encoded[:, start : start + seq_len]
    targets = encoded[:, start + 1 : start + seq_len + 1]
    hidden = hidden.detach()
    logits, hidden = model(inputs, hidden)
    loss = criterion(logits, targets.reshape(-1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"{start}: {loss.item():.4f}")
