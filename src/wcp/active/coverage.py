"""Picking rows so that every row that matters lies near a label, for the page and for sheets.

This is the facility location problem, which is solved greedily.
"""

import torch
from torch import Tensor

# So many gains are brought up to date at once. It changes the speed, and never the picks.
_GAINS_PER_UPDATE = 64


def uncertainty_weights(uncertainty: Tensor, focus: int) -> Tensor:
    """Weigh each row by its rank in `uncertainty`, scaled to at most 1, to the power `focus`."""
    ranks = 1 + uncertainty.argsort().argsort()
    return (ranks / len(ranks)) ** focus


def pick_covering(candidates: Tensor, labeled: Tensor, weights: Tensor, count: int) -> list[int]:
    """Pick the candidates whose labels would bring all the candidates nearest to a label.

    Each pick covers its neighbours, so the next one goes elsewhere.

    Parameters
    ----------
    candidates : Tensor of shape (candidates, dimensions)
        The unlabeled points.
    labeled : Tensor of shape (labeled, dimensions)
        The points that have a label. There may be none.
    weights : Tensor of shape (candidates,)
        How much it matters that each candidate is near a label.
    count : int
        How many to pick, at most the number of candidates.

    Returns
    -------
    list of int
        Indices into `candidates`, the most useful first.
    """
    if count == 0:
        return []
    distances = torch.cdist(candidates, candidates).square_()
    if len(labeled):
        to_nearest_label = torch.cdist(candidates, labeled).amin(dim=1).square()
    else:
        to_nearest_label = distances.amax(dim=1)
    # At [i, j] this says how much nearer j comes to a label if i gets one.
    coverage_gain = distances.neg_().add_(to_nearest_label).clamp_min_(0)
    return greedy_cover(coverage_gain, weights, count)


def greedy_cover(coverage_gain: Tensor, weights: Tensor, count: int) -> list[int]:
    """Pick rows of `coverage_gain`, each adding the most to the weighted sum of column maxima.

    A row's gain can only fall as others are picked, so only the leaders' gains are recomputed.
    """
    gains = coverage_gain @ weights
    covered = torch.zeros_like(weights)
    picked = torch.zeros(len(coverage_gain), dtype=torch.bool)
    up_to_date = torch.ones_like(picked)
    picks: list[int] = []
    while len(picks) < count:
        best = int(gains.masked_fill(picked, -1).argmax())
        if up_to_date[best]:
            picks.append(best)
            picked[best] = True
            covered = covered.maximum(coverage_gain[best])
            up_to_date = picked.clone()
        else:
            ranked = gains.masked_fill(up_to_date, -1).argsort(descending=True, stable=True)
            leaders = ranked[:_GAINS_PER_UPDATE]
            gains[leaders] = (coverage_gain[leaders] - covered).clamp_min_(0) @ weights
            up_to_date[leaders] = True
    return picks
