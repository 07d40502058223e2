"""Gaussian kernel ridge regression: close to an SVM, in closed form."""

from dataclasses import dataclass

import torch
from torch import Tensor

from wcp.fitting import Learner, Pool
from wcp.networks import Fitted, Projection

_RIDGE = 0.1  # beside a diagonal of 1: it nearly interpolates, yet repeated rows stay solvable
_MOST_LANDMARKS = 2000  # the solve is cubic


class Kernel(Fitted):
    centre: Tensor
    matrix: Tensor
    landmarks: Tensor
    weight: Tensor
    bias: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        points = (rows[:, : len(self.centre)] - self.centre) @ self.matrix
        return _gaussian(points, self.landmarks) @ self.weight + self.bias


@dataclass
class KernelLearner(Learner):
    name, model = "kernel", Kernel
    projection: Projection

    def fit(self, pool: Pool, visible: Tensor) -> Kernel:
        (rows, labels, weights), target = pool.examples(visible), pool.target
        targets = target.slope * target.vectors(labels).double() + target.offset
        landmarks, bias = self.projection(rows[:_MOST_LANDMARKS]), targets.mean(0)
        gram = _gaussian(landmarks, landmarks).double()
        gram += (_RIDGE / weights[:_MOST_LANDMARKS]).diag()
        weight = torch.linalg.solve(gram, targets[:_MOST_LANDMARKS] - bias).float()
        tensors = {"landmarks": landmarks, "weight": weight, "bias": bias.float()}
        return Kernel(**self.projection.state_dict(), **tensors)


def _gaussian(rows: Tensor, landmarks: Tensor) -> Tensor:
    # Projected rows have unit variance, so the mean squared distance is twice their width.
    lengths = rows.square().sum(1, keepdim=True) + landmarks.square().sum(1)
    return ((lengths - 2 * rows @ landmarks.T) / (-2 * rows.shape[1])).exp()
