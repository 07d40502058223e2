"""Ways to find the connections whose loss would hurt most."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from wcp.perturb import spectral
from wcp.perturb.clean_pass import CleanPass
from wcp.perturb.spaces import Perturbation, at_least_float32, dropped_count


class MaskSearch(nn.Module, ABC):
    """Scores the connections of `clean.dropped`; each layer then drops its top ⌊σN⌋."""

    # Whether it makes passes of its own through the clean graph, which must then be kept.
    probes = False

    @abstractmethod
    def forward(self, clean: CleanPass) -> dict[str, Tensor]:
        """One score per connection, by weight name."""


class SharedMask(MaskSearch):
    """Scores a connection by −θ∘g: to first order, what dropping it adds to the entropy."""

    def forward(self, clean: CleanPass) -> dict[str, Tensor]:
        weights, gradient = clean.call.weights.matrices, clean.gradient.weights
        return {n: (at_least_float32(weights[n]) * gradient[n]).neg_() for n in clean.dropped}


class RandomMask(MaskSearch):
    """Plain DropConnect, which is in effect what WCP's released program draws."""

    def forward(self, clean: CleanPass) -> dict[str, Tensor]:
        weights = clean.call.weights.matrices
        return {n: torch.rand_like(weights[n], dtype=torch.float32) for n in clean.dropped}


class SpectralMask(MaskSearch):
    """The spectral subgradient method of the WCP paper's section 5.1.

    Each layer has its own eigenvector and multipliers. They carry over from batch to batch and
    are part of the loss's `state_dict`, so one instance serves one model. Every batch makes
    `steps` power steps and one step of size `rate` on the multipliers.
    """

    probes = True

    def __init__(self, steps: int = 1, rate: float = 0.1) -> None:
        super().__init__()
        if steps < 1:
            raise ValueError(f"steps must be one or more; got {steps}.")
        self.steps, self.rate = steps, rate
        self.duals: dict[str, spectral.Dual] = {}

    def extra_repr(self) -> str:
        return f"steps={self.steps}, rate={self.rate}"

    def forward(self, clean: CleanPass) -> dict[str, Tensor]:
        weights = {n: at_least_float32(clean.call.weights.matrices[n]) for n in clean.dropped}
        duals = {name: self._dual(name, weight) for name, weight in weights.items()}
        for _ in range(self.steps):
            # Dropping moves θ by −α∘θ, so Q = diag(θ) JᵀHJ diag(θ). One probe serves all layers.
            moves = {n: w * duals[n].operand().view(w.shape) for n, w in weights.items()}
            products = clean.curvature(Perturbation(weights=moves)).weights
            duals = {n: duals[n].iterated((w * products[n]).flatten()) for n, w in weights.items()}
        for name, weight in weights.items():
            count = dropped_count(clean.sizes.drop_ratio, weight.numel())
            if clean.learning:
                self.duals[name] = duals[name].descended(count, self.rate)
        return {name: duals[name].scores().view(w.shape) for name, w in weights.items()}

    def _dual(self, name: str, weight: Tensor) -> spectral.Dual:
        if name not in self.duals:
            return spectral.Dual.start(weight)
        if len(self.duals[name].vector) != weight.numel() + 1:
            raise ValueError(
                f"This loss holds the state of another model's {name!r}; make a new one."
            )
        return spectral.Dual(*(part.to(weight) for part in self.duals[name]))

    def get_extra_state(self) -> dict[str, dict[str, Tensor]]:
        return {name: dual._asdict() for name, dual in self.duals.items()}

    def set_extra_state(self, state: Any) -> None:
        self.duals = {name: spectral.Dual(**parts) for name, parts in state.items()}


MASKS: dict[str, type[MaskSearch]] = {
    "shared": SharedMask,
    "spectral": SpectralMask,
    "random": RandomMask,
}
