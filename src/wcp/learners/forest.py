"""Extremely randomised trees. They also tell which features matter."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.ensemble import Learner, Pool
from wcp.ensemble.pool import MOST_EXAMPLES
from wcp.learners.trees import GrownTree, Trees, features_per_split, grow_tree, new_random_state
from wcp.targets import LearnerName

# Each node stores a value for each output, and a forest holds at most this many values.
_MOST_VALUES = 2_400_000
_FEWEST_TREES = 10
# One tree looks at no more rows × features than this.
_MOST_CELLS = 400_000
_FEATURE_SHARE = 0.5


def affordable_trees(wanted: int, outputs: int) -> int:
    """Limit the number of trees. A tree grows with the square of the outputs, so it may be 0."""
    nodes = 2 * _most_leaves(outputs)
    most = _MOST_VALUES // (nodes * outputs)
    return min(wanted, most) if most >= _FEWEST_TREES else 0


def _most_leaves(outputs: int) -> int:
    return max(2 * outputs, 10_000 // outputs)


class Forest(Trees):
    """Trees whose leaves hold the classes' shares, and vote with them."""

    def forward(self, rows: Tensor) -> Tensor:
        votes = 1 + super().forward(rows)  # Every class gets one, so that none has zero.
        # A mean of votes is underconfident, so it is squared.
        return 2 * (votes / len(self.roots)).log()


@dataclass
class ForestLearner(Learner):
    """Grow so many `trees` on the first `width` features, and let them vote for a class."""

    name = LearnerName.FOREST
    model: ClassVar[type[Trees]] = Forest
    trees: int
    width: int
    _grown: dict[bytes, list[GrownTree]] = field(default_factory=dict)

    def fit(self, pool: Pool, visible: Tensor) -> Trees:
        trees = self.grown(pool, visible)
        return Forest.from_grown(trees, [tree.value[..., 0] for tree in trees])

    def importances(self, pool: Pool, visible: Tensor) -> Tensor:
        """Give each feature's share of the decrease in impurity."""
        trees = self.grown(pool, visible)
        gains = np.sum(
            [tree.compute_feature_importances(normalize=False) for tree in trees], axis=0
        )
        return F.normalize(torch.tensor(gains).clamp_min(1e-30), p=1, dim=0, eps=0).float()

    def grown(self, pool: Pool, visible: Tensor) -> list[GrownTree]:
        """Give the trees of these rows. They are kept, because the learnt metric needs them too."""
        key = visible.numpy().tobytes()
        if key not in self._grown:
            self._grown[key] = self._grow(pool, visible)
        return self._grown[key]

    def _grow(self, pool: Pool, visible: Tensor) -> list[GrownTree]:
        features = features_per_split(_FEATURE_SHARE, self.width)
        random_state = new_random_state()
        rows, labels, weights = pool.examples(visible, min(MOST_EXAMPLES, _MOST_CELLS // features))
        X = rows[:, : self.width].contiguous().numpy()
        y = pool.target.label_vectors(labels).double().numpy()
        sample_weights = weights.double().numpy()
        return [
            grow_tree(
                X,
                y,
                sample_weights,
                splitter="random",
                max_features=features,
                max_leaf_nodes=_most_leaves(y.shape[1]),
                random_state=random_state,
            )
            for _ in range(self.trees)
        ]


class MeanForestLearner(ForestLearner):
    """Average the trees' estimates in place of a vote, which suits any target."""

    name = LearnerName.MEAN_FOREST
    model = Trees

    def fit(self, pool: Pool, visible: Tensor) -> Trees:
        trees = self.grown(pool, visible)
        scores = [pool.target.slope * tree.value[..., 0] + pool.target.offset for tree in trees]
        return Trees.from_grown(trees, [each / len(trees) for each in scores])
