"""Gaussian kernel ridge regression: close to an SVM, in closed form."""

from dataclasses import dataclass

import torch
from torch import Tensor

from wcp.ensemble import Learner, Pool
from wcp.geometry import Projection
from wcp.nn import Fitted

_RIDGE = 0.1  # beside a diagonal of 1: it nearly interpolates, yet repeated rows stay solvable
_MOST_LANDMARKS = 2000  # the solve is cubic


class KernelRidge(Fitted):
    centre: Tensor
    matrix: Tensor
    landmarks: Tensor
    weight: Tensor
    bias: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        points = (rows[:, : len(self.centre)] - self.centre) @ self.matrix
        return _gaussian(points, self.landmarks) @ self.weight + self.bias

    @classmethod
    def fit(
        cls, projection: Projection, rows: Tensor, wanted: Tensor, weights: Tensor | None = None
    ) -> "KernelRidge":
        landmarks, bias = projection(rows[:_MOST_LANDMARKS]), wanted.mean(0)
        weights = torch.ones(len(rows)) if weights is None else weights
        gram = (
            _gaussian(landmarks, landmarks).double() + (_RIDGE / weights[:_MOST_LANDMARKS]).diag()
        )
        weight = torch.linalg.solve(gram, (wanted[:_MOST_LANDMARKS] - bias).double()).float()
        return cls(**projection.state_dict(), landmarks=landmarks, weight=weight, bias=bias)


@dataclass
class KernelRidgeLearner(Learner):
    name, model = "kernel", KernelRidge
    projection: Projection

    def fit(self, pool: Pool, visible: Tensor) -> KernelRidge:
        rows, labels, weights = pool.examples(visible)
        return KernelRidge.fit(
            self.projection, rows, pool.target.regression_targets(labels), weights
        )


def _gaussian(rows: Tensor, landmarks: Tensor) -> Tensor:
    # Projected rows have unit variance, so the mean squared distance is twice their width.
    lengths = rows.square().sum(1, keepdim=True) + landmarks.square().sum(1)
    return ((lengths - 2 * rows @ landmarks.T) / (-2 * rows.shape[1])).exp()
