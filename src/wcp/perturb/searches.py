"""Ways to find the worst additive perturbation of the inputs and weights."""

from abc import ABC, abstractmethod

import torch
from torch import nn

from wcp.perturb.clean_pass import CleanPass
from wcp.perturb.spaces import Perturbation, resize_each, resize_jointly


class Search(nn.Module, ABC):
    """Finds the additive perturbation. A module, so that any state is saved with the loss."""

    # Whether it makes passes of its own through the clean graph, which must then be kept.
    probes = False

    @abstractmethod
    def forward(self, clean: CleanPass) -> Perturbation:
        """The perturbation, at the radii that `clean.sized` gives."""


class SharedSearch(Search):
    """Follows the gradient that entropy minimisation computes anyway, at no extra pass."""

    def forward(self, clean: CleanPass) -> Perturbation:
        return clean.sized(clean.gradient)


class PowerSearch(Search):
    """The papers' power iteration from noise, towards the Hessian's top eigenvector.

    An eigenvector has two signs. The quadratic approximation cannot tell them apart, but the
    divergence can: it is greater towards the decision boundary, so that side is taken. With the
    sign left to chance, VAT ends worse than the labels alone on MNIST.
    """

    probes = True

    def __init__(self, steps: int = 1) -> None:
        super().__init__()
        if steps < 0:
            raise ValueError(f"steps must be zero or more; got {steps}.")
        self.steps = steps

    def extra_repr(self) -> str:
        return f"steps={self.steps}"

    def forward(self, clean: CleanPass) -> Perturbation:
        direction = clean.sized(clean.noise())
        for _ in range(self.steps):
            direction = clean.sized(clean.curvature(direction))
        return clean.towards_boundary(direction)


class RandomSearch(Search):
    """A random direction: the control that shows what searching is worth."""

    def forward(self, clean: CleanPass) -> Perturbation:
        return clean.sized(clean.noise())


class ReleasedSearch(Search):
    """The probe of WCP's released program, kept as it is for reproducing the paper's figures.

    Its step of 10⁻⁶ is mostly lost to float32 rounding and it draws fresh dropout masks, so it
    follows the difference between two dropout draws more than the Hessian.
    """

    STEP = 1e-6
    LAST_LAYER_SHARE = 0.1

    def forward(self, clean: CleanPass) -> Perturbation:
        call, noise = clean.call, clean.noise()
        inputs = None if noise.inputs is None else resize_each(noise.inputs, self.STEP)
        probe = Perturbation(inputs, resize_jointly(noise.weights, self.STEP))
        steps = [*probe.weights.values(), *([] if inputs is None else [inputs])]
        for step in steps:
            step.requires_grad_()
        with call.run(probe) as output:
            divergence = call.mean(call.divergence_at(output))
            (cotangent,) = torch.autograd.grad(divergence, output)
            found = call.pull_back(output, cotangent, steps, keep_graph=False)
        weights = dict(zip(probe.weights, found, strict=False))
        worst = clean.sized(Perturbation(None if inputs is None else found[-1], weights))
        if worst.weights:
            worst.weights[clean.shifted[-1]] *= self.LAST_LAYER_SHARE
        return worst


SEARCHES: dict[str, type[Search]] = {
    "shared": SharedSearch,
    "power": PowerSearch,
    "random": RandomSearch,
    "released": ReleasedSearch,
}
