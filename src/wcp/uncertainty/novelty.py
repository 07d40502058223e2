"""How unlike every labeled class a row is: far from the labels, where the pool leads to none."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.geometry import Projection, nearest_neighbours, random_walk
from wcp.nn import Fitted

NOVEL = 0.5  # a row from here up is marked
MOST_NODES = 3000

_NEIGHBOURS, _DAMPING, _ITERATIONS, _SMOOTHING = 8, 0.98, 60, 3
_UNREACHED = 1e-3  # of a usual node's share of the labels' walks; less is all the same
# A row is marked this many deviations above the pool's median. Both are read off the pool's more
# ordinary half, which new classes leave alone.
_MARKED_FROM, _LOW_QUANTILE = 3.0, 0.16


class Novelty(Fitted):
    centre: Tensor
    matrix: Tensor
    nodes: Tensor  # projected: some labeled rows, then some of the pool
    remoteness: Tensor  # [node, sign]
    centres: Tensor  # of the classes, not projected, so that what the projection drops counts too
    scaling: Tensor  # the usual value of each sign, and its weight

    def forward(self, features: Tensor) -> Tensor:
        features = features[:, : len(self.centre)] - self.centre
        distances = torch.cdist(features @ self.matrix, self.nodes)
        nearest = distances.topk(min(_NEIGHBOURS, len(self.nodes) - 1), largest=False).indices
        away = torch.cdist(features, self.centres).amin(1, keepdim=True)
        usual, weight = self.scaling
        signs = torch.cat([self.remoteness[nearest].mean(1), away], 1)
        deviations = ((signs - usual) * weight).sum(1) - _MARKED_FROM
        return (1 + deviations / (1 + deviations.square()).sqrt()) / 2  # never quite 0 or 1

    @classmethod
    def fit(cls, features: Tensor, strata: Tensor, projection: Projection) -> "Novelty":
        """The first rows have labels, in `strata`."""
        nodes, known = projection(features), F.one_hot(strata).float()
        sizes, features = known.sum(0), features[:, : len(projection.centre)] - projection.centre
        centres = (known / sizes).T @ features[: len(known)]
        away = torch.cdist(features, centres)
        # A labeled row is measured as if it were not one.
        away[: len(known)] *= torch.where(known > 0, sizes / (sizes - 1), 1)
        away = away.nan_to_num(torch.inf, torch.inf).amin(1, keepdim=True)
        remoteness = _remoteness(nodes, known / sizes)
        signs = torch.cat([remoteness[nearest_neighbours(nodes, _NEIGHBOURS)[0]].mean(1), away], 1)

        usual, spread = _ordinary(signs)
        middle, width = _ordinary(((signs - usual) / spread).sum(1, keepdim=True))
        scaling = torch.stack([usual + spread * middle / len(usual), 1 / (spread * width)])
        tensors = {"nodes": nodes, "remoteness": remoteness, "centres": centres, "scaling": scaling}
        return cls(**projection.state_dict(), **tensors)


def _remoteness(nodes: Tensor, known: Tensor) -> Tensor:
    """How seldom walks from any one class's labels come to each node, and how far they are."""
    (walk, degrees), labels = random_walk(nodes), len(known)
    sources = F.pad(known, (0, 0, 0, len(nodes) - labels)) / degrees[:, None]
    visits = sources
    for _ in range(_ITERATIONS):
        visits = torch.addmm(sources, walk, visits, alpha=_DAMPING)
    reach = (visits - sources).amax(1, keepdim=True)
    distances = torch.cdist(nodes, nodes[:labels]).fill_diagonal_(torch.inf).amin(1, keepdim=True)
    for _ in range(_SMOOTHING):
        distances = walk @ distances
    return torch.cat([-(reach + _UNREACHED * reach.mean()).log(), distances], 1)


def _ordinary(values: Tensor) -> tuple[Tensor, Tensor]:
    low, middle = values.quantile(torch.tensor([_LOW_QUANTILE, 0.5]), 0)
    # Where most rows are copies of one, the others must not all look new.
    return middle, (middle - low).maximum(values.std(0) / 2).clamp_min(1e-6)
