"""WCP in a plain PyTorch loop. The other examples reuse its data and its network."""

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn

import wcp

STEPS = 300
LABELS = 100

pixels, digits = map(torch.tensor, load_digits(return_X_y=True))
pixels = pixels.float() / 16


def network():
    """Make a small MLP, with the same weights every time."""
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Linear(64, 128),
        nn.BatchNorm1d(128),
        nn.ReLU(),
        nn.Linear(128, 64),
        nn.ReLU(),
        nn.Linear(64, 10),
    )


def batches(seed=0):
    """Yield labeled digits, their labels, and digits of any kind without labels."""
    generator = torch.Generator().manual_seed(seed)
    for _ in range(STEPS):
        labeled = torch.randint(LABELS, (64,), generator=generator)
        unlabeled = torch.randint(len(pixels), (128,), generator=generator)
        yield pixels[labeled], digits[labeled], pixels[unlabeled]


def report(model):
    """Print the error on the digits whose labels were not used."""
    model = model.cpu().eval()
    predicted = model(pixels[LABELS:]).argmax(dim=1)
    error = (predicted != digits[LABELS:]).float().mean()
    print(f"error {error:.1%}")


if __name__ == "__main__":
    model = network()
    regularizer = wcp.WCPLoss()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for x, y, x_any in batches():
        loss = F.cross_entropy(model(x), y) + regularizer(model, x_any)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    report(model)
