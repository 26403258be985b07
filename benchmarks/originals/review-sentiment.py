import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

reviews = [torch.randint(1, 80, (n,)) for n in (5, 9, 4, 7, 6, 3)]
lengths = torch.tensor([len(review) for review in reviews])
padded = pad_sequence(reviews, batch_first=True)
liked = torch.tensor([1, 0, 1, 1, 0, 0])


class Sentiment(nn.Module):
    def __init__(self, vocab_size, embed_dim, hidden_dim):
        super().__init__()
        self.embed = nn.Embedding(vocab_size, embed_dim, padding_idx=0)
        self.rnn = nn.GRU(embed_dim, hidden_dim, batch_first=True, bidirectional=True)
        self.out = nn.Linear(2 * hidden_dim, 1)

    def forward(self, tokens, lengths):
        embedded = self.embed(tokens)
        packed = pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False)
        _, hidden = self.rnn(packed)
        features = torch.cat([hidden[0], hidden[1]], dim=1)
        return self.out(features).squeeze(1)


model = Sentiment(80, 10, 14)
criterion = nn.BCEWithLogitsLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for epoch in range(6):
    optimizer.zero_grad()
    logits = model(padded, lengths)
    loss = criterion(logits, liked.float())
    loss.backward()
    optimizer.step()
print(f"loss: {loss.item():.4f}")
