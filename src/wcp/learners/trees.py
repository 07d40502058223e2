"""Decision trees, grown by scikit-learn and kept as tensors, so that they need no pickle."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.nn import Fitted

# This is the `tree_` of a scikit-learn estimator, whose class is private there.
GrownTree = Any


class Trees(Fitted):
    """The sum of several trees, as flat arrays of nodes in which a leaf is its own child.

    Attributes
    ----------
    roots : Tensor of shape (trees,)
        Each tree's first node.
    feature, threshold : Tensor of shape (nodes,)
        A row goes right where this feature exceeds this threshold.
    branches : Tensor of shape (2 * nodes,)
        Each node's left and right child, in turn.
    shares : Tensor of shape (nodes, outputs)
        What a leaf adds to the output.
    levels : Tensor of shape (depth,)
        Only its length matters, which is the depth of the deepest tree.
    """

    roots: Tensor
    feature: Tensor
    threshold: Tensor
    branches: Tensor
    shares: Tensor
    levels: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        nodes = self.roots.expand(rows.shape[0], -1)
        for _ in range(len(self.levels)):
            goes_right = rows.gather(1, _take(self.feature, nodes)) > _take(self.threshold, nodes)
            nodes = _take(self.branches, torch.add(goes_right, nodes, alpha=2))
        if torch.compiler.is_exporting():
            return self.shares[nodes].sum(dim=1)
        return F.embedding_bag(nodes, self.shares, mode="sum")

    @classmethod
    def from_grown(cls, trees: Sequence[GrownTree], values: Sequence[np.ndarray]) -> Self:
        """Flatten `trees`, each with its `values` of shape (nodes, outputs)."""
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        children = []
        for root, tree in zip(roots, trees, strict=True):
            pairs = np.stack([tree.children_left, tree.children_right], axis=1)
            themselves = np.arange(tree.node_count)[:, None]
            children.append(root + np.where(pairs < 0, themselves, pairs))
        return cls(
            roots=torch.tensor(roots),
            feature=torch.tensor(np.concatenate([tree.feature for tree in trees])).clamp_min(0),
            threshold=torch.tensor(np.concatenate([tree.threshold for tree in trees])).float(),
            branches=torch.tensor(np.concatenate(children)).flatten(),
            shares=torch.tensor(np.concatenate(values)).float(),
            levels=torch.zeros(max(tree.max_depth for tree in trees)),
        )


def _take(values: Tensor, indices: Tensor) -> Tensor:
    """Give `values[indices]`, three times as fast."""
    return values.index_select(0, indices.flatten()).view_as(indices)


def grow_tree(X: np.ndarray, y: np.ndarray, weights: np.ndarray, **parameters: Any) -> GrownTree:
    """Fit a `DecisionTreeRegressor` with these `parameters`, and skip its checks.

    On few rows, scikit-learn's own ensembles spend most of their time copying and checking.
    """
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    with config_context(skip_parameter_validation=True):
        estimator = DecisionTreeRegressor(**parameters)
        return estimator.fit(X, y, sample_weight=weights, check_input=False).tree_


def new_random_state() -> np.random.RandomState:
    """Seed a NumPy generator from torch's, which the fit has seeded."""
    return np.random.RandomState(int(torch.randint(2**31 - 1, ())))


def features_per_split(share: float, features: int) -> int:
    """Let a split try this `share` of the features, but no more than wide data can afford."""
    return max(1, min(round(share * features), round(4 * features**0.5)))
