"""Time to equal error against ModSSC's VAT. Needs `pip install modssc`.

Every choice is made on training rows that were set aside. ModSSC runs its whole grid, and its
quickest setting that is about as good as its best sets the goal. Each door of wcp then runs ever
longer until it meets that goal.
"""

import argparse
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from common import print_hardware, print_header, print_row, spread, timed
from modssc.inductive.deep.types import TorchModelBundle
from modssc.inductive.methods.vat import VATMethod, VATSpec
from modssc.inductive.types import DeviceSpec, InductiveDataset
from tasks import LABELS, for_peers, load
from torch import nn

import wcp
from wcp.targets import draw_labels

POOL = 20_000
ASIDE = 1500
SEEDS = range(3)
BATCH = 128
RATE = 0.002
RAMP = 0.4
RADII = (0.05, 0.1, 0.2)
STEPS = (125, 250, 500, 1000, 2000, 4000)
ESTIMATOR_STEPS = (8, 16, 32, 64, 125, 250)
ABOUT_AS_GOOD = 0.3  # points of error


class Result(NamedTuple):
    setting: str
    aside: float
    errors: list[float]
    seconds: list[float]


class Problem:
    def __init__(self, name):
        (X, X_test) = for_peers(name)
        (_, y, _, y_test) = load(name)
        classes = pd.Index(np.unique(y))
        order = np.random.default_rng(0).permutation(len(y))
        self.aside, self.pool, self.test = (
            (torch.tensor(rows).float(), torch.tensor(classes.get_indexer(labels)))
            for rows, labels in (
                (X[order[:ASIDE]], y[order[:ASIDE]]),
                (X[order[ASIDE:][:POOL]], y[order[ASIDE:][:POOL]]),
                (X_test, y_test),
            )
        )
        self.labels = LABELS[name]

    def run(self, fit, **setting):
        """`fit` takes the pool, its labeled rows, their classes and a seed, and gives a scorer."""
        (X, y) = self.pool
        results = []
        for seed in SEEDS:
            torch.manual_seed(seed)
            rows = torch.tensor(draw_labels(y.numpy(), self.labels, seed, equally=False))
            scorer, seconds = timed(partial(fit, X, rows, y[rows], seed, **setting))
            errors = [
                100 * (torch.as_tensor(scorer(part)).argmax(1) != truth).float().mean().item()
                for part, truth in (self.aside, self.test)
            ]
            results.append((*errors, seconds))
        aside, errors, seconds = zip(*results, strict=True)
        named = ", ".join(f"{name} {value}" for name, value in setting.items())
        return Result(named, np.mean(aside), errors, seconds)


def network(X, y):
    """Without BatchNorm, which ModSSC's VAT keeps frozen at its initial statistics."""
    hidden = nn.Linear(X.shape[1], 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU()
    model = nn.Sequential(*hidden, nn.Linear(128, int(y.max()) + 1))
    return model, torch.optim.Adam(model.parameters(), RATE)


def modssc(X, rows, y, seed, steps, radius):
    model, optimizer = network(X, y)
    spec = VATSpec(
        TorchModelBundle(model, optimizer),
        xi=0.01,  # its default, 10⁻⁶, is lost to rounding
        eps=radius * (X - X.mean(0)).norm(dim=1).mean().item(),
        unsup_warm_up=RAMP,
        batch_size=BATCH,
        max_epochs=max(1, round(steps * BATCH / len(X))),
    )
    VATMethod(spec).fit(InductiveDataset(X[rows], y, X), device=DeviceSpec("cpu"), seed=seed)
    return model


def own_loop(X, rows, y, seed, steps, radius, **clean_terms):
    model, optimizer = network(X, y)
    regularizer = wcp.VATLoss(wcp.Relative(radius), class_prior=y.bincount(), **clean_terms)
    for step in range(steps):
        some = torch.randperm(len(rows))[:BATCH]
        others = torch.randint(len(X), (BATCH,))
        penalty = min(1, step / (RAMP * steps)) * regularizer(model, X[others])
        optimizer.zero_grad()
        (F.cross_entropy(model(X[rows[some]]), y[some]) + penalty).backward()
        optimizer.step()
    return model


def estimator(X, rows, y, seed, steps):
    few = torch.full((len(X),), -1).index_put((rows,), y)
    return wcp.WCPClassifier(steps=steps, random_state=seed).fit(X, few).predict_proba


def first_to_reach(goal, rounds):
    """The best of the first round that meets the goal, or else the best of all."""
    best = None
    for results in rounds:
        best = min(filter(None, (best, *results)), key=lambda result: result.aside)
        if best.aside <= goal:
            break
    return best


def compare(name):
    problem = Problem(name)

    def rounds(fit):
        return ([problem.run(fit, steps=n, radius=radius) for radius in RADII] for n in STEPS)

    problem.run(estimator, steps=1)  # so that no timed run pays for an import
    grid = list(rounds(modssc))
    peer = first_to_reach(min(r.aside for results in grid for r in results) + ABOUT_AS_GOOD, grid)
    doors = {
        "ModSSC": [[peer]],
        "`VATLoss`": rounds(own_loop),
        "with entropy and balance": rounds(partial(own_loop, entropy=0.3, balance=1)),
        "`WCPClassifier`": ([problem.run(estimator, steps=n)] for n in ESTIMATOR_STEPS),
    }
    for door, tries in doors.items():
        found = first_to_reach(peer.aside, tries)
        ratio = np.mean(peer.seconds) / np.mean(found.seconds)
        verdict = f"{ratio:.1f}×" if found.aside <= peer.aside else "not reached"
        cells = found.setting, spread(found.errors), spread(found.seconds, 2)
        print_row(name, door, *cells, "" if found is peer else verdict)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["mnist", "pendigits", "letter", "dry_bean"])
    print_hardware()
    print_header("task", "what", "setting", "test error", "seconds", "speed-up")
    for task in parser.parse_args().tasks:
        compare(task)
