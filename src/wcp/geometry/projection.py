"""A linear map, learnt without labels, to coordinates in which near means alike."""

import torch
from torch import Tensor

from wcp.geometry.neighbours import nearest_neighbours
from wcp.nn.fitted import Fitted

NARROW = 64  # columns
WIDEST = 256
VARIANCE_KEPT = 0.9
_SAMPLE = 10_000


class Projection(Fitted):
    """Wide data keeps its leading principal components; narrow data is evened out locally."""

    centre: Tensor
    matrix: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        return (rows[:, : len(self.centre)] - self.centre) @ self.matrix

    @classmethod
    def fit(
        cls, rows: Tensor, most_rows: int = _SAMPLE, scales: Tensor | None = None
    ) -> "Projection":
        sample = rows[torch.randperm(len(rows))[: min(_SAMPLE, most_rows)]]
        centre = sample.mean(0)
        scales = torch.ones(rows.shape[1]) if scales is None else scales
        sample = (sample - centre) * scales
        matrix = _components(sample) if rows.shape[1] >= NARROW else local_whitening(sample)
        size = (sample @ matrix).square().mean().sqrt()
        return cls(centre=centre, matrix=scales[:, None] * matrix / torch.where(size > 0, size, 1))


def _components(sample: Tensor) -> Tensor:
    _, singular, directions = torch.svd_lowrank(sample, q=min(WIDEST, *sample.shape))
    explained = singular.square().cumsum(0) / sample.square().sum()
    return directions[:, : max(NARROW, int((explained < VARIANCE_KEPT).sum()))]


def local_whitening(sample: Tensor) -> Tensor:
    """Shrinks the directions in which neighbours differ, since those seldom part the classes.

    With more columns the quiet directions are more often noise, so the effect fades to none.
    """
    columns = sample.shape[1]
    caution = max(0.05, (columns / NARROW) ** 2)
    matrix = identity = torch.eye(columns)
    for _ in range(2):
        neighbours, _ = nearest_neighbours(sample @ matrix, 10)
        steps = (sample[:, None] - sample[neighbours]).flatten(0, 1)
        variances, directions = torch.linalg.eigh((steps.T @ steps).double())
        if not variances.mean() > 0:
            return identity
        evened = (variances / variances.mean()).lerp(torch.ones(()).double(), caution)
        matrix = (directions / evened.sqrt()).float()
    return matrix
