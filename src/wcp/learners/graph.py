"""First guesses for the unlabeled rows, by spreading the labels over their neighbour graph.

This is Poisson learning (Calder et al., 2020), slightly damped: each label is a source of its
own class and a sink of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.fitting import Fit, Learner, Pool
from wcp.networks import random_walk
from wcp.training.batches import Hints

_DAMPING = 0.99
_ITERATIONS = 120
_SHARPNESS = 5.0


@dataclass
class GraphLearner(Learner):
    """It answers only for its nodes: the labeled rows, and the first of the unlabeled ones."""

    name = "graph"
    points: Tensor
    unlabeled_nodes: int

    def fit_folds(self, pool: Pool) -> Fit:
        unlabeled = pool.unlabeled[: self.unlabeled_nodes]
        nodes = torch.cat([pool.labeled, unlabeled])
        places = torch.full((len(self.points),), len(nodes))
        places[nodes] = torch.arange(len(nodes))
        visible = [places[fold.visible] for fold in pool.folds]
        known = F.one_hot(pool.labels[pool.labeled]) * pool.weights[pool.labeled, None]
        spread = spread_labels(self.points[nodes], known, visible)
        prior = pool.given_mix.log()  # the spread treats all classes as equally common
        guesses = Hints(unlabeled, spread[:, len(pool.labeled) :])
        return Fit(None, lambda fold, rows: spread[fold, places[rows]] + prior, guesses=guesses)


def node_limit(classes: int) -> int:
    """The neighbour search is quadratic in the rows, and the guesses grow with the classes."""
    return min(65_536, 4_000_000 // classes)


def spread_labels(points: Tensor, labels: Tensor, labeled: Sequence[Tensor]) -> Tensor:
    """Scores as [member, point, class]; each knows the one-hot `labels` of its `labeled` points."""
    (walk, degrees), classes = random_walk(points), labels.shape[1]
    sources = torch.zeros(len(points), len(labeled), classes)
    for member, rows in enumerate(labeled):
        known = labels[rows] / labels[rows].sum(0)  # every class gets the same say
        sources[rows, member] = (known - known.mean(1, keepdim=True)) / degrees[rows, None]
    values = sources = sources.flatten(1)
    for _ in range(_ITERATIONS):
        values = torch.addmm(sources, walk, values, alpha=_DAMPING)
    values = values.view(len(points), len(labeled), classes).transpose(0, 1)
    return _SHARPNESS * values / values.abs().amax(-1, keepdim=True).clamp_min(1e-30)
