import torch
import torch.nn as nn
import torch.nn.functional as F


class SkipGram(nn.Module):
    def __init__(self, vocab_size, dim):
        super().__init__()
        self.centre = nn.Embedding(vocab_size, dim)
        self.context = nn.Embedding(vocab_size, dim)

    def forward(self, words, neighbours, negatives):
        v = self.centre(words)
        u = self.context(neighbours)
        noise = self.context(negatives)
        positive = F.logsigmoid((u * v).sum(dim=1))
        scores = torch.bmm(noise, v.unsqueeze(2)).squeeze(2)
        negative = F.logsigmoid(-scores).sum(dim=1)
        return -(positive + negative).mean()


corpus = torch.randint(0, 45, (33,))
model = SkipGram(45, 10)
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
for epoch in range(6):
    negatives = torch.randint(0, 45, (32, 4))
    loss = model(corpus[:-1], corpus[1:], negatives)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(epoch, f"{loss.item():.4f}")
