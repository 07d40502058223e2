"""A random forest, grown by scikit-learn and kept as tensors, so that it needs no pickle."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wcp.fitting import Learner, Pool
from wcp.networks import Fitted

_CELLS_WORTH_THREADS = 20_000  # below it, a tree takes less time to grow than to hand to a thread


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
        from sklearn.ensemble import RandomForestClassifier

        rows, codes = pool.examples(visible)
        rows = rows[:, : self.width]
        # Leaves are bounded so that the stored class shares stay within a few megabytes.
        leaves = max(2 * int(codes.max()) + 2, 10_000 // (int(codes.max()) + 1))
        seed = int(torch.randint(2**31 - 1, ()))
        forest = RandomForestClassifier(self.trees, max_leaf_nodes=leaves, random_state=seed)
        forest.n_jobs = torch.get_num_threads() if rows.numel() > _CELLS_WORTH_THREADS else 1
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of many classes
            grown = [tree.tree_ for tree in forest.fit(rows.numpy(), codes.numpy()).estimators_]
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
