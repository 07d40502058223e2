"""The labels-only models. Each gives class scores on about the scale of log-probabilities."""

import warnings

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.networks.fitted import Fitted
from wcp.networks.projection import Projection

_CELLS_WORTH_THREADS = 20_000  # below it, a tree takes less time to grow than to hand to a thread


class Linear(Fitted):
    """Logistic regression, on as many leading features as it was fitted on."""

    centre: Tensor
    weight: Tensor
    bias: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        return F.linear(rows[:, : len(self.centre)] - self.centre, self.weight, self.bias)

    @classmethod
    def fit(cls, rows: Tensor, codes: Tensor) -> "Linear":
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        centre = rows.mean(0)
        # Standardising a rare flag would free it from the penalty, so flags stay 0 or 1.
        low, high = rows.aminmax(dim=0)
        is_flag = ((rows == low) | (rows == high)).all(0)
        scale = torch.where(is_flag, high - low, rows.std(0))
        scale = torch.where(scale > 1e-4, scale, 1)  # less is rounding, as in a dead unit
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # a near fit serves as well
            warnings.filterwarnings("ignore", "The number of unique classes")
            model = LogisticRegression(tol=1e-3).fit(
                ((rows - centre) / scale).numpy(), codes.numpy()
            )
        weight, bias = (
            torch.tensor(model.coef_).float() / scale,
            torch.tensor(model.intercept_).float(),
        )
        if len(weight) == 1:
            weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
        return cls(centre=centre, weight=weight, bias=bias)


class Kernel(Fitted):
    """Gaussian kernel ridge regression on the classes: close to an SVM, in closed form."""

    centre: Tensor
    matrix: Tensor
    landmarks: Tensor
    weight: Tensor
    bias: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        return (
            _gaussian((rows - self.centre) @ self.matrix, self.landmarks) @ self.weight + self.bias
        )

    @classmethod
    def fit(cls, rows: Tensor, codes: Tensor, projection: Projection) -> "Kernel":
        targets = 8 * F.one_hot(codes).double()
        chosen = torch.randperm(len(rows))[:2000]  # the solve is cubic
        landmarks, bias = projection(rows[chosen]), targets.mean(0)
        gram = _gaussian(landmarks, landmarks).double() + 0.1 * torch.eye(len(chosen))
        weight = torch.linalg.solve(gram, targets[chosen] - bias).float()
        tensors = {"landmarks": landmarks, "weight": weight, "bias": bias.float()}
        return cls(**projection.state_dict(), **tensors)


def _gaussian(rows: Tensor, landmarks: Tensor) -> Tensor:
    # Projected rows have unit variance, so the mean squared distance is twice their width.
    squares = (
        rows.square().sum(1, keepdim=True) + landmarks.square().sum(1) - 2 * rows @ landmarks.T
    )
    return (squares / (-2 * rows.shape[1])).exp()


class Forest(Fitted):
    """A random forest as flat arrays of nodes. A leaf is its own child."""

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
        return 2 * (votes / len(self.roots)).log()

    @classmethod
    def fit(cls, rows: Tensor, codes: Tensor, trees: int) -> "Forest":
        from sklearn.ensemble import RandomForestClassifier

        # Leaves are bounded so that the stored class shares stay within a few megabytes.
        leaves = max(2 * int(codes.max()) + 2, 10_000 // (int(codes.max()) + 1))
        seed = int(torch.randint(2**31 - 1, ()))
        threads = torch.get_num_threads() if rows.numel() > _CELLS_WORTH_THREADS else 1
        forest = RandomForestClassifier(
            trees, max_leaf_nodes=leaves, n_jobs=threads, random_state=seed
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            grown = [tree.tree_ for tree in forest.fit(rows.numpy(), codes.numpy()).estimators_]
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
            shares=torch.tensor(np.concatenate([tree.value[:, 0] for tree in grown])).float(),
            levels=torch.zeros(max(tree.max_depth for tree in grown)),
        )
