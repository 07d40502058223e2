"""Gaussian kernel ridge regression. It is close to an SVM, and has a closed form."""

from dataclasses import dataclass

from torch import Tensor

from wcp.ensemble import Learner, Pool
from wcp.geometry import Projection
from wcp.learners.ridge import RidgeSolution
from wcp.nn import Fitted
from wcp.targets import LearnerName

# Beside a diagonal of 1 this nearly interpolates, yet repeated rows stay solvable.
_PENALTY = 0.1
# The solve is cubic in the number of landmarks.
_MOST_LANDMARKS = 2000


class KernelRidge(Fitted):
    """A projection, and a weight for the kernel with each projected training row, or landmark."""

    centre: Tensor
    matrix: Tensor
    landmarks: Tensor
    weight: Tensor
    bias: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        points = (rows[:, : len(self.centre)] - self.centre) @ self.matrix
        return _gaussian_kernel(points, self.landmarks) @ self.weight + self.bias

    @classmethod
    def fit(
        cls, projection: Projection, rows: Tensor, targets: Tensor, weights: Tensor
    ) -> "KernelRidge":
        """Fit `targets` of shape (rows, outputs), with distances measured after `projection`."""
        landmarks = projection(rows[:_MOST_LANDMARKS])
        bias = targets.mean(dim=0)
        solution = RidgeSolution(
            gram=_gaussian_kernel(landmarks, landmarks),
            targets=targets[:_MOST_LANDMARKS] - bias,
            penalty=_PENALTY,
            weights=weights[:_MOST_LANDMARKS],
        )
        return cls(
            centre=projection.centre,
            matrix=projection.matrix,
            landmarks=landmarks,
            weight=solution.coefficients.float(),
            bias=bias,
        )


@dataclass
class KernelRidgeLearner(Learner):
    """Fit `KernelRidge` in a `projection` that was learnt without labels."""

    name = LearnerName.KERNEL_RIDGE
    model = KernelRidge
    projection: Projection

    def fit(self, pool: Pool, visible: Tensor) -> KernelRidge:
        rows, labels, weights = pool.examples(visible)
        targets = pool.target.regression_targets(labels)
        return KernelRidge.fit(self.projection, rows, targets, weights)


def _gaussian_kernel(points: Tensor, landmarks: Tensor) -> Tensor:
    squared_norms = points.square().sum(dim=1, keepdim=True) + landmarks.square().sum(dim=1)
    squared_distances = squared_norms - 2 * points @ landmarks.T
    # Projected rows have unit variance, so their mean squared distance is twice their width.
    return (squared_distances / (-2 * points.shape[1])).exp()
