"""First guesses for the unlabeled rows, by spreading the labels over their neighbour graph.

This is Poisson learning (Calder et al., 2020), slightly damped: each label is a source of its
own class and a sink of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.ensemble import Fit, Learner, Pool
from wcp.learners.space import Space
from wcp.training.batches import PseudoLabels

_DAMPING = 0.99
_ITERATIONS = 120
_SHARPNESS = 5.0


@dataclass
class GraphLearner(Learner):
    """It answers only for its nodes: the labeled rows, and the first of the unlabeled ones."""

    name = "graph"
    space: Space
    unlabeled_nodes: int

    def fit_folds(self, pool: Pool) -> Fit:
        unlabeled = pool.unlabeled[: self.unlabeled_nodes]
        nodes = torch.cat([pool.labeled, unlabeled])
        visible = [torch.isin(pool.labeled, fold.visible).nonzero()[:, 0] for fold in pool.folds]
        known = F.one_hot(pool.labels[pool.labeled]) * pool.weights[pool.labeled, None]
        together = [visible] if self.space.stretch is None else [[rows] for rows in visible]
        spread = torch.cat(
            [
                spread_labels(*self.space.walk(nodes, n), known, some)
                for n, some in enumerate(together)
            ]
        )
        return answering_for(nodes, spread, pool)


def answering_for(nodes: Tensor, scores: Tensor, pool: Pool) -> Fit:
    """`scores`, as [fold, node, class], treat all classes as equally common."""
    places, labels = torch.full((len(pool.inputs),), len(nodes)), len(pool.labeled)
    places[nodes] = torch.arange(len(nodes))
    prior, guesses = pool.label_shares.log(), PseudoLabels(nodes[labels:], scores[:, labels:])
    return Fit(None, lambda fold, rows: scores[fold, places[rows]] + prior, pseudo_labels=guesses)


def node_limit(classes: int, graphs: int = 1) -> int:
    """The neighbour search is quadratic in the rows, and the guesses grow with the classes."""
    return min(round(65_536 / graphs**0.75), 4_000_000 // classes)


def spread_labels(
    walk: Tensor, degrees: Tensor, labels: Tensor, labeled: Sequence[Tensor]
) -> Tensor:
    """Scores as [member, point, class]; each knows the one-hot `labels` of its `labeled` points."""
    sources = torch.zeros(len(degrees), len(labeled), labels.shape[1])
    for member, rows in enumerate(labeled):
        known = labels[rows] / labels[rows].sum(0)  # every class gets the same say
        sources[rows, member] = (known - known.mean(1, keepdim=True)) / degrees[rows, None]
    values = sources = sources.flatten(1)
    for _ in range(_ITERATIONS):
        values = torch.addmm(sources, walk, values, alpha=_DAMPING)
    values = values.view(len(degrees), len(labeled), -1).transpose(0, 1)
    return _SHARPNESS * values / values.abs().amax(-1, keepdim=True).clamp_min(1e-30)
