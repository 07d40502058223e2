"""Coordinates in which each feature counts as much as the trees found it to matter."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.ensemble import Pool
from wcp.geometry import Projection
from wcp.geometry.projection import FEWEST_COMPONENTS, MOST_COMPONENTS, local_whitening
from wcp.learners.forest import ForestLearner
from wcp.learners.linear import feature_scales

_MOST_SAMPLED_ROWS = 4000
# A flag is divided by this share of its step, where a number is divided by its deviation.
_FLAG_SCALE = 2 / 3
# This much importance is spread evenly, so that no feature is lost altogether.
_IMPORTANCE_FLOOR = 0.01


class Metric:
    """A metric that is learnt from labels, so that each fold has its own.

    Parameters
    ----------
    pool : Pool
        Its rows, labeled or not, give the features' scales.
    forest : ForestLearner
        It gives their importances.
    most_rows : int
        How many rows the fit can afford to look at.
    """

    def __init__(self, pool: Pool, forest: ForestLearner, most_rows: int) -> None:
        rows = torch.cat([pool.labeled, pool.unlabeled])
        sampled = rows[torch.randperm(len(rows))[: min(_MOST_SAMPLED_ROWS, most_rows)]]
        sample = pool.inputs[sampled][:, : forest.width]
        self._forest = forest
        self._centre = sample.mean(dim=0)
        self._sample = sample - self._centre
        self._scales = feature_scales(self._sample, _FLAG_SCALE)
        self._whitening = None
        if forest.width < FEWEST_COMPONENTS and pool.target.ensemble.whitens_locally:
            self._whitening = _partial_whitening(self._sample / self._scales)

    def projection(self, pool: Pool, visible: Tensor) -> Projection:
        """Learn it from the `visible` rows. Of wide data it keeps the features that matter most."""
        importances = self._forest.importances(pool, visible)
        weights = (importances + _IMPORTANCE_FLOOR / len(importances)).sqrt()
        kept = weights.topk(min(MOST_COMPONENTS, len(weights))).indices.sort().values
        axes = F.one_hot(kept, len(weights)).T if self._whitening is None else self._whitening
        matrix = axes / self._scales[:, None] * weights[kept]
        spread = (self._sample @ matrix).square().mean().sqrt()
        return Projection(centre=self._centre, matrix=matrix / torch.where(spread > 0, spread, 1))


def _partial_whitening(sample: Tensor) -> Tensor:
    """Go halfway to local whitening, and rotate back so that each axis is still one feature."""
    rotation, singular_values, _ = torch.linalg.svd(local_whitening(sample))
    return (rotation * (1 + singular_values / singular_values.mean())) @ rotation.T
