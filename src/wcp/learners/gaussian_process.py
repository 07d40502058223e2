"""A Gaussian process in the learnt metric. A target may have its kernel tuned too."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from wcp.ensemble import Learner, Pool
from wcp.learners.metric import Metric
from wcp.learners.ridge import RidgeSolution
from wcp.nn import Fitted
from wcp.targets import LearnerName

# The solve is cubic in the number of landmarks.
_MOST_LANDMARKS = 2000
# This goes under the root of a distance, which would else magnify rounding near zero.
_SMOOTHING = 1e-3
_DEFAULT_NOISE = 0.05

# Tuning solves once in each step, so it takes fewer rows.
_MOST_TUNING_ROWS = 250
_TUNING_STEPS = 30
_TUNING_RATE = 0.15
# These are the standard deviations of the Gaussian priors on the hyperparameters' logarithms.
_LENGTH_SCALE_PRIOR_WIDTH = 0.5
_VARIANCE_PRIOR_WIDTH = 2.0


class GaussianProcess(Fitted):
    """The posterior mean. Its `form` holds the three coefficients of the kernel."""

    centre: Tensor
    matrix: Tensor
    landmarks: Tensor
    form: Tensor
    weight: Tensor
    bias: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        points = (rows[:, : len(self.centre)] - self.centre) @ self.matrix
        return matern_kernel(points, self.landmarks, self.form) @ self.weight + self.bias


class _Hyperparameters(NamedTuple):
    inverse_length_scales: Tensor
    form: Tensor
    noise: Tensor


@dataclass
class GaussianProcessLearner(Learner):
    """Fit `GaussianProcess`, with at most `steps` steps of tuning."""

    name = LearnerName.GAUSSIAN_PROCESS
    model = GaussianProcess
    metric: Metric
    steps: int = _TUNING_STEPS

    def fit(self, pool: Pool, visible: Tensor) -> GaussianProcess:
        rows, labels, weights = pool.examples(visible, _MOST_LANDMARKS)
        projection = self.metric.projection(pool, visible)
        points = projection(rows).double()
        targets = pool.target.regression_targets(labels).double()
        bias = targets.mean(dim=0)
        centred = targets - bias

        if pool.target.ensemble.tunes_kernel:
            steps = min(_TUNING_STEPS, self.steps)
            chosen = _tuned(points[:_MOST_TUNING_ROWS], centred[:_MOST_TUNING_ROWS], steps)
        else:
            chosen = _untuned(width=points.shape[1])
        landmarks = points * chosen.inverse_length_scales
        gram = matern_kernel(landmarks, landmarks, chosen.form)
        solution = RidgeSolution(gram, centred, penalty=chosen.noise, weights=weights)
        model = GaussianProcess(
            centre=projection.centre,
            matrix=projection.matrix * chosen.inverse_length_scales,
            landmarks=landmarks,
            form=chosen.form,
            weight=solution.coefficients,
            bias=bias,
        )
        return model.float()


def matern_kernel(points: Tensor, others: Tensor, form: Tensor) -> Tensor:
    """Add a linear kernel to Matérn's, which is of order ½ if `form[1]` is 0 and else of 1½."""
    products = points @ others.T
    squares = points.square().sum(dim=1, keepdim=True) + others.square().sum(dim=1) - 2 * products
    distances = (squares.clamp_min(0) + _SMOOTHING).sqrt()
    return (form[0] + form[1] * distances) * (-distances).exp() + form[2] * products


def _untuned(width: int) -> _Hyperparameters:
    """Choose Matérn's kernel of order ½, on a scale at which the usual distance is 1."""
    return _Hyperparameters(
        inverse_length_scales=torch.full((width,), (2 * width) ** -0.5).double(),
        form=torch.tensor([1.0, 0.0, 0.0]).double(),
        noise=torch.tensor(_DEFAULT_NOISE),
    )


def _tuned(points: Tensor, targets: Tensor, steps: int) -> _Hyperparameters:
    """Maximise the marginal likelihood under a prior, with Matérn's kernel of order 1½."""
    width = points.shape[1]
    prior_scales = 1.2 * _untuned(width).inverse_length_scales
    # Three variances come first, and then a factor on the scale of each axis.
    logarithms = torch.zeros(3 + width, dtype=torch.float64, requires_grad=True)
    prior_widths = torch.tensor([_VARIANCE_PRIOR_WIDTH] * 3 + [_LENGTH_SCALE_PRIOR_WIDTH] * width)

    def hyperparameters(values: Tensor) -> _Hyperparameters:
        matern, linear, noise = values[:3].exp()
        return _Hyperparameters(
            inverse_length_scales=prior_scales * values[3:].exp(),
            form=torch.stack([matern, matern, linear / 3]),
            noise=noise / 10 + 2e-3,
        )

    optimizer = torch.optim.Adam([logarithms], lr=_TUNING_RATE, fused=True)
    for _ in range(steps):
        nll = _marginal_nll(points, targets, hyperparameters(logarithms))
        penalty = (logarithms / prior_widths).square().sum() / 2
        (logarithms.grad,) = torch.autograd.grad(nll + penalty, logarithms)
        optimizer.step()
    return hyperparameters(logarithms.detach())


def _marginal_nll(points: Tensor, targets: Tensor, chosen: _Hyperparameters) -> Tensor:
    """Give the negative logarithm of the marginal likelihood, up to a constant."""
    scaled = points * chosen.inverse_length_scales
    covariance = matern_kernel(scaled, scaled, chosen.form) + chosen.noise * torch.eye(len(points))
    root = torch.linalg.cholesky(covariance)
    return (targets * torch.cholesky_solve(targets, root)).sum() / 2 + root.diagonal().log().sum()
