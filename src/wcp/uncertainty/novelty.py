"""How unlike every labeled class a row is."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.geometry import Projection, nearest_neighbours, random_walk
from wcp.nn import Fitted

# A row is marked as novel from this score up.
NOVEL = 0.5
MOST_NODES = 3000

_NEIGHBOURS = 8
_WALK_DAMPING = 0.98
_WALK_STEPS = 60
_SMOOTHING_STEPS = 3
# Nodes that get less than this share of the mean visits are all equally remote.
_LEAST_VISITS = 1e-3
# A row is marked from so many deviations above the pool's median.
_MARKED_FROM = 3.0
# A Gaussian's quantile here lies one deviation below its median. So the deviation is read off the
# pool's more ordinary half, which new classes leave alone.
_LOW_QUANTILE = 0.16


class Novelty(Fitted):
    """A novelty detector that scores rows from 0 to 1.

    It adds up three signals: how seldom random walks from the labels visit a row's neighbours, how
    far those are from a label, and how far the row is from the nearest class's centre.

    Attributes
    ----------
    centre, matrix : Tensor
        Those of the `Projection` in which neighbours are found.
    nodes : Tensor of shape (nodes, components)
        Some labeled rows and then some of the pool, projected.
    remoteness : Tensor of shape (nodes, 2)
        The first two signals at each node.
    centres : Tensor of shape (classes, features)
        The classes' means. They are not projected, so that what the projection drops counts too.
    scaling : Tensor of shape (2, 3)
        The usual value of each signal, and its weight.
    """

    centre: Tensor
    matrix: Tensor
    nodes: Tensor
    remoteness: Tensor
    centres: Tensor
    scaling: Tensor

    def forward(self, features: Tensor) -> Tensor:
        """Score `features` of shape (rows, features). No score is quite 0 or 1."""
        centred = features[:, : len(self.centre)] - self.centre
        node_distances = torch.cdist(centred @ self.matrix, self.nodes)
        count = min(_NEIGHBOURS, len(self.nodes) - 1)
        neighbours = node_distances.topk(count, largest=False).indices
        centre_distance = torch.cdist(centred, self.centres).amin(dim=1, keepdim=True)
        signals = torch.cat([self.remoteness[neighbours].mean(dim=1), centre_distance], dim=1)
        usual, weight = self.scaling
        excess = ((signals - usual) * weight).sum(dim=1) - _MARKED_FROM
        return (1 + excess / (1 + excess.square()).sqrt()) / 2

    @classmethod
    def fit(cls, features: Tensor, strata: Tensor, projection: Projection) -> Self:
        """Fit a detector.

        Parameters
        ----------
        features : Tensor of shape (nodes, features)
            The labeled rows, and then unlabeled ones.
        strata : Tensor of shape (labels,)
            The class of each labeled row.
        projection : Projection
            The map to the coordinates in which neighbours are found.
        """
        nodes = projection(features)
        centred = features[:, : len(projection.centre)] - projection.centre
        one_hot = F.one_hot(strata).float()
        class_weights = one_hot / one_hot.sum(dim=0)
        centres = class_weights.T @ centred[: len(strata)]
        remoteness = _remoteness(nodes, class_weights)
        neighbours, _ = nearest_neighbours(nodes, _NEIGHBOURS)
        centre_distance = _distance_to_nearest_centre(centred, centres, one_hot)
        signals = torch.cat([remoteness[neighbours].mean(dim=1), centre_distance], dim=1)
        return cls(
            centre=projection.centre,
            matrix=projection.matrix,
            nodes=nodes,
            remoteness=remoteness,
            centres=centres,
            scaling=_scaling(signals),
        )


def _distance_to_nearest_centre(rows: Tensor, centres: Tensor, one_hot: Tensor) -> Tensor:
    """Measure each row, and a labeled one as if it had been left out of its class's centre."""
    distances = torch.cdist(rows, centres)
    sizes = one_hot.sum(dim=0)
    distances[: len(one_hot)] *= torch.where(one_hot > 0, sizes / (sizes - 1), 1)
    return distances.nan_to_num(nan=torch.inf, posinf=torch.inf).amin(dim=1, keepdim=True)


def _remoteness(nodes: Tensor, class_weights: Tensor) -> Tensor:
    """Measure how seldom walks from any one class visit each node, and how far the labels are."""
    transitions, degrees = random_walk(nodes)
    labels = len(class_weights)
    sources = F.pad(class_weights, (0, 0, 0, len(nodes) - labels)) / degrees[:, None]
    visits = sources
    for _ in range(_WALK_STEPS):
        visits = torch.addmm(sources, transitions, visits, alpha=_WALK_DAMPING)
    most_visits = (visits - sources).amax(dim=1, keepdim=True)
    rarity = -(most_visits + _LEAST_VISITS * most_visits.mean()).log()

    distances = torch.cdist(nodes, nodes[:labels]).fill_diagonal_(torch.inf)
    label_distance = distances.amin(dim=1, keepdim=True)
    for _ in range(_SMOOTHING_STEPS):
        label_distance = transitions @ label_distance
    return torch.cat([rarity, label_distance], dim=1)


def _scaling(signals: Tensor) -> Tensor:
    """Give the offsets and weights that standardise each signal, and then their sum."""
    medians, deviations = _median_and_deviation(signals)
    total = ((signals - medians) / deviations).sum(dim=1, keepdim=True)
    total_median, total_deviation = _median_and_deviation(total)
    usual = medians + deviations * total_median / len(medians)
    weights = 1 / (deviations * total_deviation)
    return torch.stack([usual, weights])


def _median_and_deviation(values: Tensor) -> tuple[Tensor, Tensor]:
    low, median = values.quantile(torch.tensor([_LOW_QUANTILE, 0.5]), dim=0)
    # Where most rows are copies of one, the others must not all look new.
    least_deviation = values.std(dim=0) / 2
    return median, (median - low).maximum(least_deviation).clamp_min(1e-6)
