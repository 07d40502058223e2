"""A linear map, learnt without labels, to coordinates in which near rows are alike."""

from typing import Self

import torch
from torch import Tensor

from wcp.geometry.neighbours import nearest_neighbours
from wcp.nn.fitted import Fitted

# Data with fewer columns than this keeps them all. Wider data keeps at least so many components.
FEWEST_COMPONENTS = 64
# This is the most principal components that are kept.
MOST_COMPONENTS = 256

_VARIANCE_KEPT = 0.9
_MOST_ROWS = 10_000
_WHITENING_ROUNDS = 2
_WHITENING_NEIGHBOURS = 10
_LEAST_SHRINKAGE = 0.05


class Projection(Fitted):
    """The leading principal components of wide data, or the local whitening of narrow data.

    Attributes
    ----------
    centre : Tensor of shape (features,)
        The mean row.
    matrix : Tensor of shape (features, components)
        The map, scaled so that the coordinates have a root mean square of 1.
    """

    centre: Tensor
    matrix: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        """Project `rows`, ignoring any columns beyond those that were fitted."""
        return (rows[:, : len(self.centre)] - self.centre) @ self.matrix

    @classmethod
    def fit(cls, rows: Tensor, most_rows: int = _MOST_ROWS, scales: Tensor | None = None) -> Self:
        """Fit a projection to a random sample of `rows`.

        Parameters
        ----------
        rows : Tensor of shape (rows, features)
            The data.
        most_rows : int, default=10000
            The size of the sample, which is never above its default.
        scales : Tensor of shape (features,), optional
            A factor for each feature, which is applied first.
        """
        features = rows.shape[1]
        if scales is None:
            scales = torch.ones(features)
        sample = rows[torch.randperm(len(rows))[: min(_MOST_ROWS, most_rows)]]
        centre = sample.mean(dim=0)
        sample = (sample - centre) * scales
        matrix = (
            _principal_components(sample)
            if features >= FEWEST_COMPONENTS
            else local_whitening(sample)
        )
        root_mean_square = (sample @ matrix).square().mean().sqrt()
        divisor = torch.where(root_mean_square > 0, root_mean_square, 1)
        return cls(centre=centre, matrix=scales[:, None] * matrix / divisor)


def _principal_components(sample: Tensor) -> Tensor:
    _, singular_values, directions = torch.svd_lowrank(
        sample, q=min(MOST_COMPONENTS, *sample.shape)
    )
    explained = singular_values.square().cumsum(dim=0) / sample.square().sum()
    needed = int((explained < _VARIANCE_KEPT).sum())
    return directions[:, : max(FEWEST_COMPONENTS, needed)]


def local_whitening(sample: Tensor) -> Tensor:
    """Give a square matrix that shrinks the directions in which neighbours differ.

    Those directions seldom separate the classes. With more columns the quiet directions are more
    often noise, so the covariance is shrunk towards the identity until the effect fades to none.
    """
    columns = sample.shape[1]
    shrinkage = max(_LEAST_SHRINKAGE, (columns / FEWEST_COMPONENTS) ** 2)
    matrix = torch.eye(columns)
    for _ in range(_WHITENING_ROUNDS):
        neighbours, _ = nearest_neighbours(sample @ matrix, _WHITENING_NEIGHBOURS)
        differences = (sample[:, None] - sample[neighbours]).flatten(0, 1)
        variances, directions = torch.linalg.eigh((differences.T @ differences).double())
        if not variances.mean() > 0:
            return torch.eye(columns)
        shrunk = (variances / variances.mean()).lerp(torch.ones(()).double(), shrinkage)
        matrix = (directions / shrunk.sqrt()).float()
    return matrix
