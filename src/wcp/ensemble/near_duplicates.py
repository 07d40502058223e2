"""Which labeled rows nearly repeat each other, and must be held out together."""

from collections.abc import Callable

import torch
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from torch import Tensor

# This gives rows, by their indices, coordinates in which near means alike.
Points = Callable[[Tensor], Tensor]

# So many unlabeled rows are compared with the labeled ones at a time.
POOL_SAMPLE = 2000
# No more labels than this are ever held out.
_MOST_GROUPED = 5000

# The distance from a label to this neighbour among the labels is one yardstick.
_NEIGHBOUR_RANK = 20
# Near-duplicates lie within this share of that distance,
_SHARE_OF_NEIGHBOUR_DISTANCE = 0.1
# or within this share of the distance from an unlabeled row to its nearest label.
_SHARE_OF_POOL_DISTANCE = 0.4
# Rounding parts even equal rows, by up to this share of the mean distance.
_ROUNDING = 1e-3
# A group counts as one, unless the pool has this part of its due number of such rows too.
_LEAST_DUE_SHARE = 0.25
# Where labels lie densely, neighbours chain up far beyond a repeat. A group ends at so many radii.
_LONGEST_CHAIN = 3


def near_duplicates(points: Points, labeled: Tensor, unlabeled: Tensor) -> Tensor:
    """Give for each label the index of the first that it nearly repeats, or else its own.

    A label that is scored while its near-duplicate is visible is always right. That is only fair
    where the pool has such duplicates too, as a table of a few categories does.
    """
    label_points = points(labeled[:_MOST_GROUPED])
    pool_points = points(unlabeled[:POOL_SAMPLE])
    among_labels = distances_between(label_points, label_points)
    pool_distances, nearest_labels = distances_between(pool_points, label_points).min(dim=1)
    radius = _radius(among_labels, pool_distances)

    count, components = connected_components(coo_matrix((among_labels <= radius).numpy()))
    components = torch.from_numpy(components).long()
    in_pool = components[nearest_labels[pool_distances <= radius]].bincount(minlength=count)
    due = (components.bincount() - 1) * max(1, len(pool_points)) / len(label_points)
    is_usual_in_pool = (in_pool >= _LEAST_DUE_SHARE * due)[components]

    indices = torch.arange(len(label_points))
    first_of_component = indices.new_empty(count)
    first_of_component.scatter_reduce_(0, components, indices, "amin", include_self=False)
    firsts = first_of_component[components]
    is_chained = among_labels[indices, firsts] > _LONGEST_CHAIN * radius

    groups = torch.arange(len(labeled))
    groups[indices] = torch.where(is_usual_in_pool | is_chained, indices, firsts)
    return groups


def distances_between(rows: Tensor, others: Tensor) -> Tensor:
    """Give the Euclidean distances, of shape (rows, others)."""
    centre = others.mean(dim=0)  # Large values would round the differences away.
    return torch.cdist(rows - centre, others - centre)


def _radius(among_labels: Tensor, pool_distances: Tensor) -> Tensor:
    """Choose the distance within which two labels are near-duplicates."""
    rank = min(_NEIGHBOUR_RANK, len(among_labels) // 2)
    neighbour_distance = among_labels.kthvalue(rank + 1).values.median()
    radius = _SHARE_OF_NEIGHBOUR_DISTANCE * neighbour_distance
    if len(pool_distances) > _NEIGHBOUR_RANK:
        by_pool = _SHARE_OF_POOL_DISTANCE * pool_distances.median()
        radius = by_pool.clamp(min=radius, max=_SHARE_OF_POOL_DISTANCE * neighbour_distance)
    return radius.clamp_min(_ROUNDING * among_labels.mean())
