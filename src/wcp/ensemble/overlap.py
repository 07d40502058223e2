"""What distances say before any learning: is the pool like the labels, and which are twins?"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from torch import Tensor

_LABELS, _ROWS = 500, 2000  # the samples that are compared
_FEWEST_LABELS = 6  # distinct ones; with fewer, their distances are no yardstick
_MOST_GROUPED = 5000  # as many as are ever held out

# Twins are this near, against the distance from a pool's row to a label, or from a label to its
# twentieth neighbour. They count as one unless the pool has this part of its due share of them.
_NEAR_POOL, _NEAR_LABELS, _NEIGHBOUR, _DUE_SHARE = 0.4, 0.1, 20, 0.25
_CHAIN = 3
# On sixteen tables, at most 4% of a fair pool lay beyond the labels' reach, and its overlap was
# never under 0.5 with twenty labels, nor under 0.2 with six.
_MOST_STRANGERS, _LEAST_OVERLAP, _FAIR_OVERLAP, _DEVIATIONS = 0.1, 0.15, 0.55, 2.5

Points = Callable[[Tensor], Tensor]  # of rows: coordinates in which near means alike


class Overlap(NamedTuple):
    outliers: Tensor  # unlabeled rows that nothing may be learnt from
    covered: float  # the share of the pool that the labels speak for


def measure_overlap(points: Points, labeled: Tensor, unlabeled: Tensor) -> Overlap:
    """Both kinds of rows come in random order."""
    if len(labeled := labeled[:_LABELS]) < _FEWEST_LABELS:
        return Overlap(unlabeled[:0], 1.0)
    groups = near_duplicates(points, labeled, unlabeled)
    labels = points(labeled[groups == torch.arange(len(groups))])
    if len(labels) < _FEWEST_LABELS or not len(unlabeled):
        return Overlap(unlabeled[:0], 1.0)
    among = _distances(labels, labels).fill_diagonal_(torch.nan)
    spacing = among.nan_to_num(torch.inf).amin(1)
    reach = among.nanmedian().maximum(1.25 * spacing.quantile(0.9))
    sample, copies = points(unlabeled[:_ROWS]).unique(dim=0, return_counts=True)
    distances = _distances(sample, labels)
    near, outliers, share = distances.amin(1) <= reach, unlabeled[:0], 1.0
    if copies[~near].sum() > _MOST_STRANGERS * copies.sum():
        far = [_distances(points(rows), labels).amin(1) > reach for rows in unlabeled.split(_ROWS)]
        outliers, distances = unlabeled[torch.cat(far)], distances[near]
        share = 1 - len(outliers) / len(unlabeled)

    # Round each label, a ball that reaches the next one. A row like the labels lies in one such
    # ball on average, whatever the dimension and the class mix ("density": Naeem et al., 2020).
    inside = (distances <= spacing).sum(0).float()
    overlap = float(inside.sum() + 2) / (len(distances) + 2)  # a handful of rows proves nothing
    if overlap < _LEAST_OVERLAP or share < _MOST_STRANGERS:
        return Overlap(unlabeled, 0.0)
    noise = float(inside.norm() + 1) / float(inside.sum() + 1)  # more where few balls take all
    fair = overlap >= min(_FAIR_OVERLAP, math.exp(-_DEVIATIONS * noise))
    return Overlap(outliers, share * (1.0 if fair else overlap))


def near_duplicates(points: Points, labeled: Tensor, unlabeled: Tensor) -> Tensor:
    """For each label, the place of the first that it nearly repeats, or else its own.

    A label that is scored while its twin is in sight is always right. That is only fair where the
    pool has such twins too, as a table of a few categories does.
    """
    groups = torch.arange(len(labeled))
    labels, sample = points(labeled[:_MOST_GROUPED]), points(unlabeled[:_ROWS])
    among, across = _distances(labels, labels), _distances(sample, labels).min(1)
    neighbour = among.kthvalue(min(_NEIGHBOUR, len(labels) // 2) + 1).values.median()
    radius = _NEAR_LABELS * neighbour
    if len(sample) > _NEIGHBOUR:
        radius = (_NEAR_POOL * across.values.median()).clamp(radius, _NEAR_POOL * neighbour)
    radius = radius.clamp_min(1e-3 * among.mean())  # rounding parts even equal rows
    count, found = connected_components(coo_matrix((among <= radius).numpy()))
    found = torch.from_numpy(found).long()
    in_pool = found[across.indices[across.values <= radius]].bincount(minlength=count)
    due = (found.bincount() - 1) * max(1, len(sample)) / len(labels)
    firsts = groups.new_empty(count).scatter_reduce(0, found, groups, "amin", include_self=False)
    places = groups[: len(labels)]
    # Where labels lie densely, neighbours chain up far beyond what is a repeat.
    apart = (in_pool >= _DUE_SHARE * due)[found] | (among[places, firsts[found]] > _CHAIN * radius)
    places.copy_(places.where(apart, firsts[found]))
    return groups


def _distances(rows: Tensor, others: Tensor) -> Tensor:
    centre = others.mean(0)  # or large values would round the differences away
    return torch.cdist(rows - centre, others - centre)
