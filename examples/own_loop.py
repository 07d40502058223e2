"""WCP in a plain PyTorch loop. The other examples reuse its data and its network."""

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn

import wcp

STEPS, LABELS = 300, 100

pixels, digits = map(torch.tensor, load_digits(return_X_y=True))
pixels = pixels.float() / 16


def network():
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
    """Some labeled digits, their labels, and some digits of any kind."""
    generator = torch.Generator().manual_seed(seed)
    for _ in range(STEPS):
        labeled = torch.randint(LABELS, (64,), generator=generator)
        others = torch.randint(len(pixels), (128,), generator=generator)
        yield pixels[labeled], digits[labeled], pixels[others]


def report(model):
    guesses = model.cpu().eval()(pixels[LABELS:]).argmax(1)
    print(f"error {(guesses != digits[LABELS:]).float().mean():.1%}")


if __name__ == "__main__":
    model, regularizer = network(), wcp.WCPLoss()
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for x, y, x_any in batches():
        loss = F.cross_entropy(model(x), y) + regularizer(model, x_any)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    report(model)
