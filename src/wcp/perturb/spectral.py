"""The dual of one layer's DropConnect problem (WCP paper, equations 5 to 7), without its matrix.

With β = 2α − 1 and a last entry t = 1, the mask's objective is 4 αᵀQα = (β + te)ᵀ Q (β + te).
Its matrix is the paper's L with eᵀQe in the corner in place of 0. That only shifts the last
multiplier, but it makes the matrix positive semi-definite and lets one product with Q serve
both the rows and the border.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Dual(NamedTuple):
    """The running top eigenpair of L + diag(μ), for a layer of N connections.

    Attributes
    ----------
    vector : Tensor of shape (N + 1,)
        The eigenvector u. Its last entry stands for t, and the others for β.
    value : Tensor of shape ()
        The eigenvalue.
    mu : Tensor of shape (N + 1,)
        The multipliers μ of the constraints that each entry be ±1.
    mu0 : Tensor of shape ()
        The multiplier μ₀ of the constraint on the number of dropped connections.
    """

    vector: Tensor
    value: Tensor
    mu: Tensor
    mu0: Tensor

    @classmethod
    def start(cls, weight: Tensor) -> "Dual":
        """Start from a random vector and no multipliers, for the matrix `weight`."""
        vector = weight.new_empty(weight.numel() + 1).normal_()
        zero = weight.new_zeros(())
        return cls(vector=vector / vector.norm(), value=zero, mu=torch.zeros_like(vector), mu0=zero)

    @property
    def connections(self) -> int:
        """The N of the layer."""
        return len(self.vector) - 1

    def operand(self) -> Tensor:
        """Give the vector whose product with Q the next power step needs."""
        return self.vector[:-1] + self.vector[-1]

    def times_vector(self, product: Tensor) -> Tensor:
        """Compute (L + diag(μ)) u, given `product` = Q × `operand()`."""
        beta = self.vector[:-1]
        t = self.vector[-1]
        last_entry = product.sum() + self.mu0 / 2 * beta.sum()
        other_entries = product + self.mu0 / 2 * t
        return torch.cat([other_entries, last_entry[None]]) + self.mu * self.vector

    def iterated(self, product: Tensor) -> "Dual":
        """Make one power step, given `product` = Q × `operand()`."""
        image = self.times_vector(product)
        # The multipliers make the matrix indefinite. This bound on how far they can lower an
        # eigenvalue keeps the iteration from settling on the most negative one.
        shift = (-self.mu.min()).clamp_min(0) + self.mu0.abs() * self.connections**0.5 / 2
        shifted = image + shift * self.vector
        length = shifted.norm()
        # A flat or overflowed batch says nothing, and must not erase what earlier ones found.
        usable = (length > 0) & length.isfinite()
        return self._replace(
            vector=torch.where(usable, shifted / length, self.vector),
            value=torch.where(usable, (self.vector * image).sum(), self.value),
        )

    def _constraint_value(self, dropped: int) -> int:
        """Give the c of the constraint t Σβ = c. The paper's also counts t, which L does not."""
        return 2 * dropped - self.connections

    def bound(self, dropped: int) -> Tensor:
        """Compute h(μ, μ₀) / 8. Once that has converged, no mask's ½ αᵀQα exceeds it."""
        size = len(self.vector)
        return (size * self.value - self.mu.sum() - self._constraint_value(dropped) * self.mu0) / 8

    def descended(self, dropped: int, rate: float) -> "Dual":
        """Make one subgradient step on h, in units of the eigenvalue so that `rate` has none."""
        size = len(self.vector)
        step = rate * self.value.abs()
        beta = self.vector[:-1]
        t = self.vector[-1]
        violation = t * beta.sum() - self._constraint_value(dropped) / size
        return self._replace(
            mu=self.mu - step * (self.vector.square() - 1 / size),
            # A unit of μ₀ moves the spectrum by about √N, where a unit of μ moves it by one.
            mu0=self.mu0 - step * violation / size,
        )

    def scores(self) -> Tensor:
        """Give the relaxed β, with the sign that makes its last entry positive."""
        return torch.where(self.vector[-1] < 0, -self.vector[:-1], self.vector[:-1])
