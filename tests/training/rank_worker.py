"""One rank of test_ranks.py: saves what it ends with."""

import sys

import torch
import torch.nn.functional as F
from helpers import blobs, small_mlp

from wcp import VATLoss
from wcp.training import ranks
from wcp.training.batches import TrainingSet
from wcp.training.loop import Trainer
from wcp.training.recipe import Recipe, Schedule
from wcp.training.runtime import Runtime

X, y, truth = map(torch.tensor, blobs())


def fresh_model(norm=False):
    torch.manual_seed(0)
    return small_mlp(norm, sizes=(4, 8, 8, 3)).double()


def trained(method, norm, **settings):
    data = TrainingSet(X, y, [torch.arange(12)], torch.full((3,), 1 / 3))
    recipe = Recipe(Schedule(10, 0.01), 8, 32, method).using(**settings)
    trainer = Trainer(fresh_model(norm), data, recipe, Runtime(torch.device("cpu"), False), 0)
    trainer.run()
    return trainer.result().state_dict()


def gradient_under_ddp():
    model = fresh_model()
    rows = slice(ranks.rank(), None, ranks.count())
    wrapped = torch.nn.parallel.DistributedDataParallel(model) if ranks.count() > 1 else model
    (
        F.cross_entropy(wrapped(X[rows]), truth[rows]) + VATLoss(1.0, entropy=1)(wrapped, X[rows])
    ).backward()
    return [parameter.grad for parameter in model.parameters()]


def steered_under_ddp():
    model = fresh_model()
    rows = slice(ranks.rank(), None, ranks.count())
    wrapped = torch.nn.parallel.DistributedDataParallel(model) if ranks.count() > 1 else model
    loss = VATLoss(0.5, steer=True)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(20):
        optimizer.zero_grad()
        (F.cross_entropy(wrapped(X[rows]), truth[rows]) + loss(wrapped, X[rows])).backward()
        optimizer.step()
    if ranks.rank() == 0:
        with torch.no_grad():  # one rank may validate alone
            loss(wrapped, X)
    return loss.state_dict(), model.state_dict()


with ranks.joined():
    results = {
        "vat": trained("vat_entropy", False, epsilon=1.0),
        "wcp": trained("wcp", True),
        "ddp": gradient_under_ddp(),
        "steered": steered_under_ddp(),
    }
    torch.save(results, f"{sys.argv[1]}/{ranks.rank()}-of-{ranks.count()}.pt")
