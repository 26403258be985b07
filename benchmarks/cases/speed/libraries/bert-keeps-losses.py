import torch
from transformers import BertConfig, BertForSequenceClassification

config = BertConfig(
    vocab_size=100, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64
)
model = BertForSequenceClassification(config)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
ids = torch.randint(100, (8, 12))
labels = (ids[:, 0] > 50).long()
history = []
for step in range(20):
    loss = model(input_ids=ids, labels=labels).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    history.append(loss)
print(f"{history[-1].item():.3f}")
