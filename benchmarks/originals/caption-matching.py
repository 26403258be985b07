import torch
import torch.nn as nn
import torch.nn.functional as F

image_dim, text_dim, shared_dim = 20, 14, 8
image_encoder = nn.Linear(image_dim, shared_dim)
text_encoder = nn.Linear(text_dim, shared_dim)


def unit_length(vectors):
    vectors = vectors / vectors.norm(dim=1, keepdim=True)
    return vectors


def contrastive_loss(a, b, temperature):
    similarity = a @ b.t()
    similarity = similarity / temperature
    matches = torch.arange(a.size(0))
    return (F.cross_entropy(similarity, matches) + F.cross_entropy(similarity.t(), matches)) / 2


optimizer = torch.optim.Adam([*image_encoder.parameters(), *text_encoder.parameters()], lr=0.01)
for step in range(8):
    images = torch.randn(12, image_dim)
    captions = images[:, :text_dim] + 0.1 * torch.randn(12, text_dim)
    image_vectors = unit_length(image_encoder(images))
    text_vectors = unit_length(text_encoder(captions))
    loss = contrastive_loss(image_vectors, text_vectors, 0.2)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
