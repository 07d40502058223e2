"""Gradient boosting with small trees, each of which serves all outputs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wcp.ensemble import Learner, Pool
from wcp.learners.trees import Trees, features_per_split, grow_tree, new_random_state
from wcp.targets import LearnerName

# The learning rate is this over the number of trees, up to a limit.
_TOTAL_RATE = 18.0
_HIGHEST_RATE = 0.6
# This is added to a leaf's curvature, which keeps a small leaf from being sure.
_DAMPING = 1.0
# One tree looks at no more rows × features than this, but may always have a few hundred rows.
_MOST_CELLS = 100_000
_AFFORDABLE_ROWS = 300
_FEATURE_SHARE = 0.6
_ROWS_PER_LEAF = 16


@dataclass
class BoostingLearner(Learner):
    """Boost so many `trees` on the first `width` features, with a Newton step in each leaf."""

    name = LearnerName.BOOSTING
    model = Trees
    trees: int
    width: int

    def fit(self, pool: Pool, visible: Tensor) -> Trees:
        target = pool.target
        features = features_per_split(_FEATURE_SHARE, self.width)
        random_state = new_random_state()
        most_rows = max(_AFFORDABLE_ROWS, _MOST_CELLS // features)
        rows, labels, label_weights = pool.examples(visible, most_rows)
        X = rows[:, : self.width].contiguous().numpy()
        y = target.label_vectors(labels).double()
        weights = label_weights.double().numpy()
        rate = min(_HIGHEST_RATE, _TOTAL_RATE / self.trees)
        depth = max(2, int(np.log2(len(X) / _ROWS_PER_LEAF))) + target.ensemble.extra_depth

        initial_scores = target.constant_scores(y.mean(dim=0)).numpy()
        scores = np.tile(initial_scores, (len(X), 1))
        trees = []
        values = []
        for _ in range(self.trees):
            predictions = target.predictions(torch.from_numpy(scores)).numpy()
            residuals = y.numpy() - predictions
            # The splits see a Bayesian bootstrap of the rows, and the leaves' values all of them.
            bootstrap = random_state.exponential(size=len(X))
            tree = grow_tree(
                X,
                residuals,
                weights * bootstrap,
                splitter=target.ensemble.splitter,
                max_depth=depth,
                max_features=features,
                random_state=random_state,
            )
            leaves = tree.apply(X)
            residual_sums = _sums_by_node(residuals, weights, leaves, tree.node_count)
            curvatures = target.curvature(predictions)
            curvature_sums = _sums_by_node(curvatures, weights, leaves, tree.node_count)
            steps = rate * residual_sums / (curvature_sums + _DAMPING)
            scores += steps[leaves]
            trees.append(tree)
            # `Trees` has no bias, so each tree carries a part of the initial scores.
            values.append(steps + initial_scores / self.trees)
        return Trees.from_grown(trees, values)


def _sums_by_node(
    values: np.ndarray, weights: np.ndarray, leaves: np.ndarray, nodes: int
) -> np.ndarray:
    sums = np.zeros((nodes, values.shape[1]))
    np.add.at(sums, leaves, weights[:, None] * values)
    return sums
