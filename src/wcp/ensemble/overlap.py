"""What distances say before any learning: are the unlabeled rows like the labeled ones?"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from wcp.ensemble.near_duplicates import POOL_SAMPLE, Points, distances_between, near_duplicates

_MOST_LABELS = 500
# With fewer distinct labels, their distances are no yardstick.
_FEWEST_LABELS = 6

# On sixteen tables, at most 4% of a fair pool lay beyond the labels' radius.
_MOST_OUTLIER_SHARE = 0.1
# A fair pool's density was never under 0.2 there with six labels,
_LEAST_DENSITY = 0.15
# nor under 0.5 with twenty.
_FAIR_DENSITY = 0.55
# A density within this many standard errors of 1 is fair too.
_STANDARD_ERRORS = 2.5


class Overlap(NamedTuple):
    """The unlabeled rows that nothing may be learnt from, and the share that labels speak for."""

    outliers: Tensor
    covered: float


def measure_overlap(points: Points, labeled: Tensor, unlabeled: Tensor) -> Overlap:
    """Compare the unlabeled rows with the labeled ones. Both must come in random order."""
    complete = Overlap(outliers=unlabeled[:0], covered=1.0)
    labeled = labeled[:_MOST_LABELS]
    if len(labeled) < _FEWEST_LABELS:
        return complete
    groups = near_duplicates(points, labeled, unlabeled)
    label_points = points(labeled[groups == torch.arange(len(groups))])
    if len(label_points) < _FEWEST_LABELS or not len(unlabeled):
        return complete

    among_labels = distances_between(label_points, label_points).fill_diagonal_(torch.nan)
    spacing = among_labels.nan_to_num(torch.inf).amin(dim=1)
    radius = among_labels.nanmedian().maximum(1.25 * spacing.quantile(0.9))
    sample, copies = points(unlabeled[:POOL_SAMPLE]).unique(dim=0, return_counts=True)
    distances = distances_between(sample, label_points)
    is_near = distances.amin(dim=1) <= radius
    outliers = unlabeled[:0]
    if copies[~is_near].sum() > _MOST_OUTLIER_SHARE * copies.sum():
        outliers = unlabeled[_nearest_distances(points, unlabeled, label_points) > radius]
        distances = distances[is_near]
    near_share = 1 - len(outliers) / len(unlabeled)

    density, relative_error = _density(distances, spacing)
    if density < _LEAST_DENSITY or near_share < _MOST_OUTLIER_SHARE:
        return Overlap(outliers=unlabeled, covered=0.0)
    if density >= min(_FAIR_DENSITY, math.exp(-_STANDARD_ERRORS * relative_error)):
        return Overlap(outliers, covered=near_share)
    return Overlap(outliers, covered=near_share * density)


def _nearest_distances(points: Points, rows: Tensor, label_points: Tensor) -> Tensor:
    """Give each row's distance to its nearest label, a batch at a time."""
    batches = (distances_between(points(batch), label_points) for batch in rows.split(POOL_SAMPLE))
    return torch.cat([distances.amin(dim=1) for distances in batches])


def _density(distances: Tensor, spacing: Tensor) -> tuple[float, float]:
    """Give the "density" of Naeem et al. (2020), and its relative standard error.

    Round each label lies a ball that reaches the next label. A row like the labels lies in one such
    ball on average, whatever the dimension and the class mix.
    """
    rows_in_ball = (distances <= spacing).sum(dim=0).float()
    # Two rows are added, because a handful proves nothing.
    density = float(rows_in_ball.sum() + 2) / (len(distances) + 2)
    # The error is larger where a few balls hold all the rows.
    relative_error = float(rows_in_ball.norm() + 1) / float(rows_in_ball.sum() + 1)
    return density, relative_error
