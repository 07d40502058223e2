"""Decision trees, grown by scikit-learn and kept as tensors, so that they need no pickle."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.nn import Fitted


class Trees(Fitted):
    """Flat arrays of nodes, in which a leaf is its own child. It adds up the leaves' `shares`."""

    roots: Tensor
    feature: Tensor
    threshold: Tensor
    branches: Tensor  # left and right, in turn
    shares: Tensor
    levels: Tensor  # as long as the deepest tree

    def forward(self, rows: Tensor) -> Tensor:
        nodes = self.roots.expand(rows.shape[0], -1)
        for _ in range(len(self.levels)):
            right = rows.gather(1, _at(self.feature, nodes)) > _at(self.threshold, nodes)
            nodes = _at(self.branches, torch.add(right, nodes, alpha=2))
        if torch.compiler.is_exporting():
            return self.shares[nodes].sum(1)
        return F.embedding_bag(nodes, self.shares, mode="sum")

    @classmethod
    def of(cls, grown: Sequence[Any], shares: Sequence[np.ndarray]) -> Self:
        roots = np.cumsum([0] + [tree.node_count for tree in grown[:-1]])
        children = []
        for root, tree in zip(roots, grown, strict=True):
            pairs = np.stack([tree.children_left, tree.children_right], 1)
            children.append(root + np.where(pairs < 0, np.arange(tree.node_count)[:, None], pairs))
        return cls(
            roots=torch.tensor(roots),
            feature=torch.tensor(np.concatenate([tree.feature for tree in grown])).clamp_min(0),
            threshold=torch.tensor(np.concatenate([tree.threshold for tree in grown])).float(),
            branches=torch.tensor(np.concatenate(children)).flatten(),
            shares=torch.tensor(np.concatenate(shares)).float(),
            levels=torch.zeros(max(tree.max_depth for tree in grown)),
        )


def _at(values: Tensor, places: Tensor) -> Tensor:
    return values.index_select(0, places.flatten()).view_as(places)  # thrice as fast as indexing


def grow(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, random: np.random.RandomState, **choices: Any
) -> Any:
    """On few rows, scikit-learn's ensembles spend most of their time copying and checking."""
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    with config_context(skip_parameter_validation=True):
        tree = DecisionTreeRegressor(random_state=random, **choices)
        return tree.fit(X, y, weights, check_input=False).tree_


def fresh_random() -> np.random.RandomState:
    return np.random.RandomState(int(torch.randint(2**31 - 1, ())))


def tried(share: float, features: int) -> int:
    """How many features a split looks at: that `share`, but no more than wide data can afford."""
    return max(1, min(round(share * features), round(4 * features**0.5)))
