import torch

n_samples, n_in, n_hidden, n_out = 30, 5, 11, 3
x = torch.randn(n_samples, n_in)
y = torch.randint(n_out, (n_samples,))

w1 = torch.randn(n_in, n_hidden, requires_grad=True)
b1 = torch.zeros(n_hidden, requires_grad=True)
w2 = torch.randn(n_out, n_hidden, requires_grad=True)


def cross_entropy(logits, labels):
    shifted = logits - logits.amax(dim=1, keepdim=True)
    probs = shifted.exp()
    probs = probs / probs.sum(dim=1, keepdim=True)
    return -probs.gather(1, labels.unsqueeze(1)).log().mean()


for step in range(10):
    hidden = (x @ w1 + b1).tanh()
    logits = hidden @ w2.T
    loss = cross_entropy(logits, y)
    loss.backward()
    with torch.no_grad():
        for weight in (w1, b1, w2):
            weight -= 0.2 * weight.grad
            weight.grad.zero_()
    print(f"{step} {loss.item():.5f}")
