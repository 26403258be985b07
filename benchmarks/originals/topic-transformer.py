import torch
import torch.nn as nn


class TopicClassifier(nn.Module):
    def __init__(self, n_words=60, d_model=16, n_topics=5):
        super().__init__()
        self.embedding = nn.Embedding(n_words, d_model)
        self.encoder = nn.TransformerEncoderLayer(d_model, 2, 32, dropout=0.0, batch_first=True)
        self.classifier = nn.Linear(d_model, n_topics)

    def forward(self, tokens):
        padding = tokens == 0
        states = self.encoder(self.embedding(tokens), src_key_padding_mask=padding)
        keep = (~padding).unsqueeze(-1).float()
        pooled = (states * keep).sum(dim=1) / keep.sum(dim=1)
        return self.classifier(pooled)


def train(model, tokens, topics):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    criterion = nn.CrossEntropyLoss()
    for epoch in range(5):
        logits = model(tokens)
        loss = criterion(logits, topics)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print("epoch", epoch, "loss", loss.item())


if __name__ == "__main__":
    documents = torch.randint(1, 60, (6, 11))
    documents[::2, 8:] = 0
    train(TopicClassifier(), documents, torch.tensor([0, 4, 2, 1, 3, 4]))
