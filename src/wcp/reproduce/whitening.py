"""ZCA whitening."""

from collections.abc import Callable

import torch
from torch import Tensor

_RIDGE = 1e-5  # for pixels between 0 and 1; it only guards directions with no variance


def fit_zca(images: Tensor) -> Callable[[Tensor], Tensor]:
    """The map that decorrelates these byte images to unit variance, turning them least."""
    rows = images.flatten(1)
    centre = sum(part.float().sum(0) for part in rows.split(4096)) / len(rows)
    covariance = torch.zeros(rows.shape[1], rows.shape[1], dtype=torch.float64)
    for part in rows.split(4096):
        centred = (part - centre) / 255
        covariance += (centred.T @ centred).double() / len(rows)
    variances, directions = torch.linalg.eigh(covariance)
    matrix = ((directions / (variances.clamp_min(0) + _RIDGE).sqrt()) @ directions.T / 255).float()
    return lambda batch: ((batch.flatten(1) - centre) @ matrix).view(batch.shape)
