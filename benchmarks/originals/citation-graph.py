import torch
import torch.nn as nn
import torch.nn.functional as F

num_nodes, num_features, num_classes = 26, 9, 4
links = torch.rand(num_nodes, num_nodes) < 0.1
adjacency = (links | links.T | torch.eye(num_nodes, dtype=torch.bool)).float()
adjacency = adjacency / adjacency.sum(dim=1, keepdim=True)
papers = torch.randn(num_nodes, num_features)
fields = torch.randint(num_classes, (num_nodes,))
train_mask = torch.arange(num_nodes) < 18


class GraphConv(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(in_features, out_features))
        self.bias = nn.Parameter(torch.zeros(out_features))
        nn.init.xavier_uniform_(self.weight)

    def forward(self, x, adj):
        support = torch.mm(x, self.weight)
        return torch.mm(adj, support) + self.bias


class GCN(nn.Module):
    def __init__(self):
        super().__init__()
        self.gc1 = GraphConv(num_features, 12)
        self.gc2 = GraphConv(12, num_classes)

    def forward(self, x, adj):
        x = F.relu(self.gc1(x, adj))
        x = F.dropout(x, 0.2, training=self.training)
        return F.log_softmax(self.gc2(x, adj), dim=1)


model = GCN()
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for epoch in range(8):
    optimizer.zero_grad()
    output = model(papers, adjacency)
    loss = F.nll_loss(output[train_mask], fields[train_mask])
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.4f}")
