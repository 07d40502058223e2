"""First guesses for the unlabeled rows, by spreading the labels over their neighbour graph.

This is Poisson learning (Calder et al., 2020), slightly damped: each label is a source of its
own class and a sink of the others.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.fitting import Fit, Learner, Pool
from wcp.networks import nearest_neighbours
from wcp.training.batches import Hints

_NEIGHBOURS = 8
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
        spread = spread_labels(self.points[nodes], pool.labels[nodes], visible, len(pool.mix))
        prior = pool.given_mix.log()  # the spread treats all classes as equally common
        guesses = Hints(unlabeled, spread[:, len(pool.labeled) :])
        return Fit(None, lambda fold, rows: spread[fold, places[rows]] + prior, guesses=guesses)


def node_limit(classes: int) -> int:
    """The neighbour search is quadratic in the rows, and the guesses grow with the classes."""
    return min(65_536, 4_000_000 // classes)


def spread_labels(points: Tensor, codes: Tensor, labeled: Sequence[Tensor], classes: int) -> Tensor:
    """Class scores as [member, point, class]; each knows the `codes` of its `labeled` points."""
    walk, degrees = _random_walk(points)
    sources = torch.zeros(len(points), len(labeled), classes)
    for member, rows in enumerate(labeled):
        known = F.one_hot(codes[rows], classes).float()
        known /= known.sum(0)  # every class gets the same say, however many labels it has
        sources[rows, member] = (known - known.mean(1, keepdim=True)) / degrees[rows, None]
    values = sources = sources.flatten(1)
    for _ in range(_ITERATIONS):
        values = torch.addmm(sources, walk, values, alpha=_DAMPING)
    values = values.view(len(points), len(labeled), classes).transpose(0, 1)
    return _SHARPNESS * values / values.abs().amax(-1, keepdim=True).clamp_min(1e-30)


def _random_walk(points: Tensor) -> tuple[Tensor, Tensor]:
    neighbours, distances = nearest_neighbours(points, _NEIGHBOURS)
    weights = (-4 * distances / distances.amax(1, keepdim=True).clamp_min(1e-12)).exp().flatten()
    starts = torch.arange(len(points)).repeat_interleave(neighbours.shape[1])
    edges = torch.stack([starts, neighbours.flatten()])
    edges, weights = torch.cat([edges, edges.flip(0)], 1), weights.repeat(2)
    degrees = torch.zeros(len(points)).index_add_(0, edges[0], weights)
    size = (len(points), len(points))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        walk = torch.sparse_coo_tensor(edges, weights / degrees[edges[0]], size)
        return walk.coalesce().to_sparse_csr(), degrees
