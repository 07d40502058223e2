"""A random forest, grown by scikit-learn and kept as tensors, so that it needs no pickle."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wcp.fitting import Learner, Pool
from wcp.networks import Fitted

_CELLS_WORTH_THREADS = 20_000  # below it, a tree takes less time to grow than to hand to a thread
_MOST_SHARES, _FEWEST_TREES = 2_400_000, 10  # each node stores a share for each class


def _most_leaves(classes: int) -> int:
    return max(2 * classes, 10_000 // classes)


def affordable_trees(wanted: int, classes: int) -> int:
    """A tree grows with the square of the classes, so hundreds of them get no forest."""
    most = _MOST_SHARES // (2 * _most_leaves(classes) * classes)
    return min(wanted, most) if most >= _FEWEST_TREES else 0


class Forest(Fitted):
    """Flat arrays of nodes. A leaf is its own child."""

    roots: Tensor
    feature: Tensor
    threshold: Tensor
    branches: Tensor  # left and right, in turn
    shares: Tensor
    levels: Tensor  # as long as the deepest tree

    def forward(self, rows: Tensor) -> Tensor:
        nodes = self.roots.expand(rows.shape[0], -1)
        for _ in range(len(self.levels)):
            right = rows.gather(1, self.feature[nodes]) > self.threshold[nodes]
            nodes = self.branches[2 * nodes + right]
        votes = torch.ones_like(self.shares[nodes[:, 0]])  # one for every class, so none is zero
        for tree in nodes.unbind(1):
            votes = votes + self.shares[tree]
        return 2 * (votes / len(self.roots)).log()  # a mean of votes is too timid, so it is squared


@dataclass
class ForestLearner(Learner):
    name, model = "forest", Forest
    trees: int
    width: int | None = None  # to read only the leading features

    def fit(self, pool: Pool, visible: Tensor) -> Forest:
        rows, codes, weights = pool.examples(visible)
        grown = _grow(self.trees, rows[:, : self.width].contiguous(), codes, weights)
        roots = np.cumsum([0] + [tree.node_count for tree in grown[:-1]])
        children = []
        for root, tree in zip(roots, grown, strict=True):
            pairs = np.stack([tree.children_left, tree.children_right], 1)
            children.append(root + np.where(pairs < 0, np.arange(tree.node_count)[:, None], pairs))
        return Forest(
            roots=torch.tensor(roots),
            feature=torch.tensor(np.concatenate([tree.feature for tree in grown])).clamp_min(0),
            threshold=torch.tensor(np.concatenate([tree.threshold for tree in grown])).float(),
            branches=torch.tensor(np.concatenate(children)).flatten(),
            shares=torch.tensor(np.concatenate([tree.value[:, 0] for tree in grown])).float(),
            levels=torch.zeros(max(tree.max_depth for tree in grown)),
        )


def _grow(trees: int, rows: Tensor, codes: Tensor, weights: Tensor) -> list[Any]:
    """On few rows, `RandomForestClassifier` spends most of its time copying and checking."""
    from sklearn import config_context
    from sklearn.tree import DecisionTreeClassifier

    X, y, leaves = rows.numpy(), codes.numpy(), _most_leaves(int(codes.max()) + 1)
    bags = torch.randint(len(y), (trees, len(y)))
    counts = torch.zeros(bags.shape).scatter_add_(1, bags, weights[bags]).double().numpy()

    def grow(seed: int, count: np.ndarray) -> Any:
        tree = DecisionTreeClassifier(max_features="sqrt", max_leaf_nodes=leaves, random_state=seed)
        with config_context(skip_parameter_validation=True):
            return tree.fit(X, y, count, check_input=False).tree_

    seeds = torch.randint(2**31 - 1, (trees,)).tolist()
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # of many classes
        ThreadPoolExecutor(torch.get_num_threads() if X.size > _CELLS_WORTH_THREADS else 1) as team,
    ):
        return list(team.map(grow, seeds, counts))
