import torch
import torch.nn as nn

VOCAB_SIZE, EMBEDDING_DIM, HIDDEN_DIM, NUM_TAGS = 50, 12, 20, 7


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCAB_SIZE, EMBEDDING_DIM)
        self.lstm = nn.LSTM(EMBEDDING_DIM, HIDDEN_DIM, batch_first=True, bidirectional=True)
        self.hidden2tag = nn.Linear(HIDDEN_DIM * 2, NUM_TAGS)

    def forward(self, sentences):
        embeds = self.embedding(sentences)
        lstm_out, _ = self.lstm(embeds)
        return self.hidden2tag(lstm_out)


words = torch.randint(1, VOCAB_SIZE, (8, 9))
tags = words % NUM_TAGS
tags[:3, 6:] = -1

model = Tagger()
loss_function = nn.CrossEntropyLoss(ignore_index=-1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for epoch in range(6):
    model.zero_grad()
    scores = model(words)
    loss = loss_function(scores.view(-1, NUM_TAGS), tags.view(-1))
    loss.backward()
    optimizer.step()
    print(f"epoch {epoch} loss {loss.item():.4f}")
