"""How near each mask comes to the best of all 1,820 ways to drop 4 of 16 connections."""

import itertools

import torch
import torch.nn.functional as F
from common import print_header, print_row, spread
from torch import nn
from torch.func import functional_call

from wcp import WCPLoss

PROBLEMS = 20
BATCHES = 50
EVERY_MASK = F.one_hot(torch.tensor(list(itertools.combinations(range(16), 4)))).sum(1).double()


def shares_of_the_optimum(norm, seed):
    torch.manual_seed(seed)
    after = [nn.BatchNorm1d(4, track_running_stats=False)] if norm else []
    model = nn.Sequential(nn.Linear(4, 4), *after, nn.Tanh(), nn.Linear(4, 3)).double()
    x = torch.randn(24, 4, dtype=torch.float64)
    clean = model(x).softmax(1).detach()

    def divergence(alpha):
        logits = functional_call(model, {"0.weight": model[0].weight * (1 - alpha.view(4, 4))}, x)
        return F.kl_div(logits.log_softmax(1), clean, reduction="batchmean")

    q = torch.autograd.functional.hessian(divergence, x.new_zeros(16))
    values = ((EVERY_MASK @ q) * EVERY_MASK).sum(1)
    yield values.mean() / values.max()
    for mask, calls in (("shared", 1), ("spectral", 1), ("spectral", BATCHES)):
        loss = WCPLoss(0, weight_epsilon=0, drop_ratio=0.25, drop_layers="0", mask=mask)
        for _ in range(calls):
            alpha = 1 - loss.perturbation(model, x).keep["0.weight"].flatten()
        yield alpha @ q @ alpha / values.max()


if __name__ == "__main__":
    print_header(
        "share of the optimum", "random", "shared", "spectral, first batch", f"after {BATCHES}"
    )
    for norm in (False, True):
        results = zip(*(shares_of_the_optimum(norm, seed) for seed in range(PROBLEMS)), strict=True)
        print_row("with BatchNorm" if norm else "without", *(spread(r, 2) for r in results))
