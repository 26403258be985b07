import torch
from torch import nn

torch.manual_seed(0)
torch.backends.mkldnn.enabled = False
embed, layer, head = (
    nn.Embedding(200, 64),
    nn.TransformerEncoderLayer(64, 4, 128, batch_first=True),
    nn.Linear(64, 200),
)
tokens, END = [1], 2
with torch.no_grad():
    while len(tokens) < 250:
        scores = head(layer(embed(torch.tensor([tokens]))))[0, -1]
        scores[END] -= 5
        token = int(scores.argmax())
        if token == END:
            break
        tokens.append(token)
print(len(tokens))
