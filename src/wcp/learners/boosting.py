"""Gradient boosting with small trees, each of which serves all outputs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wcp.ensemble import Learner, Pool
from wcp.learners.trees import Trees, fresh_random, grow, tried

_TOTAL_RATE, _HIGHEST_RATE = 18.0, 0.6  # the rate is the first over the number of trees
_DAMPING = 1.0  # in rows; it keeps a small leaf from being sure
_MOST_CELLS = 100_000  # rows × features × outputs that one tree looks at


@dataclass
class BoostingLearner(Learner):
    name, model = "boosting", Trees
    trees: int
    width: int  # it reads only so many leading features

    def fit(self, pool: Pool, visible: Tensor) -> Trees:
        target, features, random = pool.target, tried(0.6, self.width), fresh_random()
        rows, labels, weights = pool.examples(visible, max(300, _MOST_CELLS // features))
        X, wanted = (
            rows[:, : self.width].contiguous().numpy(),
            target.label_vectors(labels).double(),
        )
        start, settings = target.constant_scores(wanted.mean(0)).numpy(), target.ensemble
        scores, rate = np.tile(start, (len(X), 1)), min(_HIGHEST_RATE, _TOTAL_RATE / self.trees)
        depth, weight = max(2, int(np.log2(len(X) / 16))), weights.double().numpy()[:, None]
        grown, shares = [], []
        for _ in range(self.trees):
            predictions = target.predictions(torch.from_numpy(scores)).numpy()
            pulls = wanted.numpy() - predictions
            curvatures = target.curvature(predictions)
            choices = {"splitter": settings.splitter, "max_depth": depth + settings.extra_depth}
            drawn = weight[:, 0] * random.exponential(size=len(X))
            tree = grow(X, pulls, drawn, random, max_features=features, **choices)
            leaves, sums = tree.apply(X), np.zeros((tree.node_count, 2, len(start)))
            np.add.at(sums, leaves, np.stack([weight * pulls, weight * curvatures], 1))
            steps = rate * sums[:, 0] / (sums[:, 1] + _DAMPING)
            scores += steps[leaves]
            grown.append(tree)
            shares.append(steps + start / self.trees)
        return Trees.of(grown, shares)
