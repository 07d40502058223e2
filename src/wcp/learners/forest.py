"""Extremely randomised trees. They also tell which features matter."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from wcp.ensemble import Learner, Pool
from wcp.learners.trees import Trees, fresh_random, grow, tried

_MOST_SHARES, _FEWEST_TREES = 2_400_000, 10  # each node stores a share for each output
_MOST_CELLS = 400_000  # rows × features that one tree looks at


def _most_leaves(outputs: int) -> int:
    return max(2 * outputs, 10_000 // outputs)


def affordable_trees(wanted: int, outputs: int) -> int:
    """A tree grows with the square of the classes, so hundreds of them get no forest."""
    most = _MOST_SHARES // (2 * _most_leaves(outputs) * outputs)
    return min(wanted, most) if most >= _FEWEST_TREES else 0


class Forest(Trees):
    """Its leaves hold the classes' shares."""

    def forward(self, rows: Tensor) -> Tensor:
        votes = 1 + super().forward(rows)  # one for every class, so none is zero
        return 2 * (votes / len(self.roots)).log()  # a mean of votes is too timid, so it is squared


@dataclass
class ForestLearner(Learner):
    """For classes."""

    name, model = "forest", Forest
    trees: int
    width: int  # it reads only so many leading features
    _grown: dict[bytes, list] = field(default_factory=dict)

    def fit(self, pool: Pool, visible: Tensor) -> Trees:
        grown = self._trees(pool, visible)
        return Forest.of(grown, [tree.value[..., 0] for tree in grown])

    def importances(self, pool: Pool, visible: Tensor) -> Tensor:
        gains = np.sum(
            [t.compute_feature_importances(False) for t in self._trees(pool, visible)], 0
        )
        return torch.nn.functional.normalize(torch.tensor(gains).clamp_min(1e-30), 1, 0, 0).float()

    def _trees(self, pool: Pool, visible: Tensor) -> list:
        if (key := visible.numpy().tobytes()) not in self._grown:
            features, random = tried(0.5, self.width), fresh_random()
            rows, labels, weights = pool.examples(visible, min(5000, _MOST_CELLS // features))
            X, y = (
                rows[:, : self.width].contiguous().numpy(),
                pool.target.label_vectors(labels).double(),
            )
            choices: dict = {"splitter": "random", "max_features": features}
            choices["max_leaf_nodes"] = _most_leaves(y.shape[1])
            data = X, y.numpy(), weights.double().numpy()
            self._grown[key] = [grow(*data, random, **choices) for _ in range(self.trees)]
        return self._grown[key]


class MeanForestLearner(ForestLearner):
    """For any other target."""

    name, model = "mean_forest", Trees  # type: ignore[assignment]

    def fit(self, pool: Pool, visible: Tensor) -> Trees:
        grown, target = self._trees(pool, visible), pool.target
        scores = [target.slope * tree.value[..., 0] + target.offset for tree in grown]
        return Trees.of(grown, [each / len(grown) for each in scores])
