import torch
import torch.nn as nn
import torch.nn.functional as F

N_TOKENS, EMB, HID = 13, 8, 18


class Seq2Seq(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(N_TOKENS, EMB)
        self.encoder = nn.GRU(EMB, HID, batch_first=True)
        self.cell = nn.GRUCell(EMB + HID, HID)
        self.out = nn.Linear(HID, N_TOKENS)

    def forward(self, source, target):
        memory, state = self.encoder(self.embed(source))
        state = state.squeeze(0)
        token = torch.zeros(source.size(0), dtype=torch.long)
        outputs = []
        for t in range(target.size(1)):
            energy = torch.bmm(memory, state.unsqueeze(2))
            attention = F.softmax(energy, dim=1)
            context = (attention * memory).sum(dim=1)
            state = self.cell(torch.cat([self.embed(token), context], dim=1), state)
            outputs.append(self.out(state))
            token = target[:, t]
        return torch.stack(outputs, dim=1)


model = Seq2Seq()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(4):
    source = torch.randint(1, N_TOKENS, (6, 4))
    target = source.flip(1)
    logits = model(source, target)
    loss = F.cross_entropy(logits.reshape(-1, N_TOKENS), target.reshape(-1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"{loss.item():.4f}")
