"""A Gaussian process in the learnt metric. For a number it also tunes each feature's reach."""

from dataclasses import dataclass

import torch
from torch import Tensor

from wcp.ensemble import Learner, Pool
from wcp.learners.metric import Metric
from wcp.nn import Fitted

_MOST_LANDMARKS, _MOST_TUNED_ON = 2000, 250  # the solve is cubic
_ROUNDED = 1e-3  # under the root of a distance, which would else magnify rounding near zero
_STEPS, _RATE = 30, 0.15
_REACH_WIDTH, _OTHER_WIDTH = 0.5, 2.0  # of the Gaussian priors on the logarithms


class GaussianProcess(Fitted):
    centre: Tensor
    matrix: Tensor
    landmarks: Tensor
    form: Tensor  # the kernel's weights
    weight: Tensor
    bias: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        points = (rows[:, : len(self.centre)] - self.centre) @ self.matrix
        return _kernel(points, self.landmarks, self.form) @ self.weight + self.bias


def _kernel(rows: Tensor, others: Tensor, form: Tensor) -> Tensor:
    """Matérn's, of order ½ or 1½, and a linear one."""
    products = rows @ others.T
    squares = rows.square().sum(1, keepdim=True) + others.square().sum(1) - 2 * products
    distances = (squares.clamp_min(0) + _ROUNDED).sqrt()
    return (form[0] + form[1] * distances) * (-distances).exp() + form[2] * products


@dataclass
class GaussianProcessLearner(Learner):
    name, model = "process", GaussianProcess
    metric: Metric
    steps: int = _STEPS

    def fit(self, pool: Pool, visible: Tensor) -> GaussianProcess:
        rows, labels, weights = pool.examples(visible, _MOST_LANDMARKS)
        target, projection = pool.target, self.metric.of(pool, visible)
        wanted = target.regression_targets(labels).double()
        bias, points = wanted.mean(0), projection(rows).double()
        reach = torch.full(points.shape[1:], (2 * points.shape[1]) ** -0.5).double()
        form, noise = torch.tensor([1.0, 0, 0]).double(), torch.tensor(0.05)
        if target.ensemble.tunes_kernel:
            some = points[:_MOST_TUNED_ON], (wanted - bias)[:_MOST_TUNED_ON]
            reach, form, noise = _likeliest(*some, 1.2 * reach, min(_STEPS, self.steps))
        points = points * reach
        weight = torch.linalg.solve(
            _kernel(points, points, form) + (noise / weights).diag(), wanted - bias
        )
        tensors = {"matrix": projection.matrix * reach, "landmarks": points, "form": form}
        tensors |= {"centre": projection.centre, "weight": weight, "bias": bias}
        return GaussianProcess(**{name: tensor.float() for name, tensor in tensors.items()})


def _likeliest(points: Tensor, wanted: Tensor, reach: Tensor, steps: int) -> tuple[Tensor, ...]:
    """The reach of each axis, the kernel's form and the noise, by the marginal likelihood."""
    logs = torch.zeros(3 + len(reach), dtype=torch.float64, requires_grad=True)
    widths = torch.tensor([_OTHER_WIDTH] * 3 + [_REACH_WIDTH] * len(reach))

    def settings() -> tuple[Tensor, Tensor, Tensor]:
        curved, straight, noise = logs[:3].exp()
        return (
            reach * logs[3:].exp(),
            torch.stack([curved, curved, straight / 3]),
            noise / 10 + 2e-3,
        )

    optimizer = torch.optim.Adam([logs], _RATE, fused=True)
    for _ in range(steps):
        scales, form, noise = settings()
        gram = _kernel(points * scales, points * scales, form) + noise * torch.eye(len(points))
        root = torch.linalg.cholesky(gram)
        cost = (wanted * torch.cholesky_solve(wanted, root)).sum() / 2 + root.diagonal().log().sum()
        (logs.grad,) = torch.autograd.grad(cost + (logs / widths).square().sum() / 2, logs)
        optimizer.step()
    return tuple(part.detach() for part in settings())
