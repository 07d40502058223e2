"""Coordinates in which each feature counts as much as the trees found it to matter."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.ensemble import Pool
from wcp.geometry import Projection
from wcp.geometry.projection import NARROW, WIDEST, local_whitening
from wcp.learners.forest import ForestLearner
from wcp.learners.linear import usual_scales

_SAMPLE, _FLAG_SCALE, _FLOOR = 4000, 2 / 3, 0.01


class Metric:
    """It is learnt from labels, so each fold has its own."""

    def __init__(self, pool: Pool, forest: ForestLearner, most_rows: int) -> None:
        rows = torch.cat([pool.labeled, pool.unlabeled])
        sample = pool.inputs[rows[torch.randperm(len(rows))[: min(_SAMPLE, most_rows)]]]
        self._forest, self._centre = forest, sample[:, : forest.width].mean(0)
        self._sample = sample[:, : forest.width] - self._centre
        self._scales, self._evening = usual_scales(self._sample, _FLAG_SCALE), None
        if forest.width < NARROW and pool.target.ensemble.whitens_locally:
            # Halfway to local whitening, turned back so that each axis is still one feature.
            turn, sizes, _ = torch.linalg.svd(local_whitening(self._sample / self._scales))
            self._evening = (turn * (1 + sizes / sizes.mean())) @ turn.T

    def of(self, pool: Pool, visible: Tensor) -> Projection:
        """Of wide data it keeps the features that matter most."""
        weights = self._forest.importances(pool, visible)
        weights = (weights + _FLOOR / len(weights)).sqrt()
        kept = weights.topk(min(WIDEST, len(weights))).indices.sort().values
        axes = F.one_hot(kept, len(weights)).T if self._evening is None else self._evening
        matrix = axes / self._scales[:, None] * weights[kept]
        size = (self._sample @ matrix).square().mean().sqrt()
        return Projection(centre=self._centre, matrix=matrix / torch.where(size > 0, size, 1))
