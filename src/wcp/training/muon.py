"""Muon (Jordan et al., 2024): momentum, made orthogonal, for the kernels of convolutions.

`torch.optim.Muon` takes only matrices, and always computes in bfloat16, which is very slow on a
CPU that lacks it.
"""

import torch
from torch import Tensor

_MOMENTUM = 0.9
# The quintic of Jordan et al. Three steps of it, as in airbench, are enough for a convnet.
_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 3
# An update of this size takes the same rate and weight decay as AdamW (Liu et al., 2025).
_ADAMW_RMS = 0.2


class Muon:
    """Updates `kernels` in place. Each counts as a matrix with one row for each filter."""

    def __init__(self, kernels: list[Tensor], bfloat16: bool) -> None:
        self.kernels = kernels
        self.momenta = [torch.zeros_like(kernel) for kernel in kernels]
        self._dtype = torch.bfloat16 if bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, rate: float, weight_decay: float) -> None:
        """Take one step along the kernels' gradients, and clear those."""
        for kernel, momentum in zip(self.kernels, self.momenta, strict=True):
            if kernel.grad is None:
                continue
            momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
            nesterov = kernel.grad.lerp(momentum, _MOMENTUM).to(self._dtype)
            update = _orthogonalised(nesterov.flatten(1))
            scale = _ADAMW_RMS * max(update.shape) ** 0.5
            kernel.mul_(1 - rate * weight_decay)
            kernel.sub_(update.reshape(kernel.shape), alpha=rate * scale)
            kernel.grad = None


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Move the singular values of `matrix` towards 1, by Newton–Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = _COEFFICIENTS
    matrix = matrix / matrix.norm().clamp_min(1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
