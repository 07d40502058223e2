"""Ways to find the connections whose loss would hurt most."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from wcp.common import InputError
from wcp.perturb.clean_pass import CleanPass
from wcp.perturb.spaces import Perturbation, at_least_float32, dropped_count
from wcp.perturb.spectral import Dual


class MaskSearch(nn.Module, ABC):
    """The base of the searches for DropConnect masks, which a loss takes as `mask=`.

    A subclass writes `forward`, which scores the connections. A layer of N connections then drops
    its ⌊σN⌋ highest, where σ is the loss's `drop_ratio`.

    Attributes
    ----------
    probes : bool
        Whether it makes passes of its own through the clean graph, which must then be kept. A
        search that calls `clean.curvature` must set it.

    See Also
    --------
    SharedMask, SpectralMask, RandomMask : The searches to use.

    Examples
    --------
    This one drops the largest weights.

    >>> import torch
    >>> import wcp
    >>> class Largest(wcp.perturb.MaskSearch):
    ...     def forward(self, clean):
    ...         matrices = clean.call.weights.matrices
    ...         return {name: matrices[name].abs() for name in clean.dropped}
    >>> model = torch.nn.Linear(2, 2)
    >>> model.weight.data = torch.tensor([[1.0, -4.0], [2.0, 3.0]])
    >>> loss = wcp.WCPLoss(drop_ratio=0.25, mask=Largest())
    >>> loss.perturbation(model, torch.randn(16, 2)).keep["weight"]
    tensor([[1., 0.],
            [1., 1.]])
    """

    probes = False

    def __init__(self) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, clean: CleanPass) -> dict[str, Tensor]:
        """Score the connections.

        Parameters
        ----------
        clean : CleanPass
            The clean pass, which offers gradients, curvature products and the sizes.

        Returns
        -------
        dict of str to Tensor
            For each name in `clean.dropped`, scores in the shape of that weight.
        """


class SharedMask(MaskSearch):
    """The default search for masks, by what dropping a connection adds to the entropy.

    To first order that is −θ∘g, for the weights θ and the entropy's gradient g, so it takes no
    extra pass. It is what `mask="shared"` names.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> loss = wcp.WCPLoss(drop_ratio=0.25, mask=wcp.perturb.SharedMask())
    >>> loss.perturbation(torch.nn.Linear(8, 3), torch.randn(16, 8)).keep["weight"].mean()
    tensor(0.7500)
    """

    def forward(self, clean: CleanPass) -> dict[str, Tensor]:
        """Score each connection by −θ∘g.

        Parameters
        ----------
        clean : CleanPass
            The clean pass, which offers gradients, curvature products and the sizes.

        Returns
        -------
        dict of str to Tensor
            For each name in `clean.dropped`, scores in the shape of that weight.
        """
        weights = clean.call.weights.matrices
        gradients = clean.gradient.weights
        return {
            name: (at_least_float32(weights[name]) * gradients[name]).neg_()
            for name in clean.dropped
        }


class RandomMask(MaskSearch):
    """Plain DropConnect, which is in effect what WCP's released program draws.

    It is what `mask="random"` names.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> loss = wcp.WCPLoss(drop_ratio=0.25, mask=wcp.perturb.RandomMask())
    >>> loss.perturbation(torch.nn.Linear(8, 3), torch.randn(16, 8)).keep["weight"].mean()
    tensor(0.7500)
    """

    def forward(self, clean: CleanPass) -> dict[str, Tensor]:
        """Draw uniform scores.

        Parameters
        ----------
        clean : CleanPass
            The clean pass, which offers gradients, curvature products and the sizes.

        Returns
        -------
        dict of str to Tensor
            For each name in `clean.dropped`, scores in the shape of that weight.
        """
        weights = clean.call.weights.matrices
        return {name: torch.rand_like(weights[name], dtype=torch.float32) for name in clean.dropped}


class SpectralMask(MaskSearch):
    """The spectral subgradient method of [1]_.

    Each layer has its own eigenvector and multipliers. They carry over from batch to batch and
    are part of the loss's `state_dict`, so one instance serves one model. It is what
    `mask="spectral"` names.

    Parameters
    ----------
    steps : int, default=1
        The number of power steps for each batch. Each takes a forward and a backward pass.
    rate : float, default=0.1
        The size of each batch's one step on the multipliers, in units of the eigenvalue.

    Attributes
    ----------
    duals : dict of str to Dual
        The eigenpair and the multipliers of each layer, by the name of its weight.

    References
    ----------
    .. [1] Zhang and Qi, "WCP: Worst-Case Perturbations for Semi-Supervised Deep Learning",
       CVPR 2020, section 5.1.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> loss = wcp.WCPLoss(drop_ratio=0.25, mask=wcp.SpectralMask(steps=2))
    >>> loss(torch.nn.Linear(8, 3), torch.randn(16, 8)).backward()
    >>> list(loss.mask.duals)
    ['weight']
    """

    probes = True

    def __init__(self, steps: int = 1, rate: float = 0.1) -> None:
        super().__init__()
        if steps < 1:
            raise InputError(f"steps must be one or more; got {steps}.")
        self.steps = steps
        self.rate = rate
        self.duals: dict[str, Dual] = {}

    def extra_repr(self) -> str:
        """Describe the settings, for `repr`.

        Returns
        -------
        str
            The number of steps and the rate.
        """
        return f"steps={self.steps}, rate={self.rate}"

    def forward(self, clean: CleanPass) -> dict[str, Tensor]:
        """Improve each layer's eigenvector and multipliers, and score by the eigenvector.

        Parameters
        ----------
        clean : CleanPass
            The clean pass, which offers gradients, curvature products and the sizes.

        Returns
        -------
        dict of str to Tensor
            For each name in `clean.dropped`, scores in the shape of that weight.
        """
        matrices = clean.call.weights.matrices
        weights = {name: at_least_float32(matrices[name]) for name in clean.dropped}
        duals = {name: self._stored_dual(name, weight) for name, weight in weights.items()}
        for _ in range(self.steps):
            duals = _power_step(clean, weights, duals)
        if clean.updates_state:
            for name, weight in weights.items():
                dropped = dropped_count(clean.sizes.drop_ratio, weight.numel())
                self.duals[name] = duals[name].descended(dropped, self.rate)
        return {name: duals[name].scores().view(weight.shape) for name, weight in weights.items()}

    def _stored_dual(self, name: str, weight: Tensor) -> Dual:
        if name not in self.duals:
            return Dual.start(weight)
        if self.duals[name].connections != weight.numel():
            raise InputError(
                f"This loss holds the state of another model's {name!r}; make a new one."
            )
        return Dual._make(part.to(weight) for part in self.duals[name])

    def get_extra_state(self) -> dict[str, dict[str, Tensor]]:
        """Give the duals to `state_dict`.

        Returns
        -------
        dict of str to dict
            The tensors of each layer's dual, by name.
        """
        return {name: dual._asdict() for name, dual in self.duals.items()}

    def set_extra_state(self, state: Any) -> None:
        """Take the duals from `load_state_dict`.

        Parameters
        ----------
        state : dict of str to dict
            What `get_extra_state` gave.
        """
        self.duals = {name: Dual(**parts) for name, parts in state.items()}


def _power_step(
    clean: CleanPass, weights: dict[str, Tensor], duals: dict[str, Dual]
) -> dict[str, Dual]:
    """Advance the eigenvectors of all layers, with one curvature product for them all."""
    # Dropping moves θ by −α∘θ, so Q = diag(θ) JᵀHJ diag(θ).
    steps = {
        name: weight * duals[name].operand().view(weight.shape) for name, weight in weights.items()
    }
    products = clean.curvature(Perturbation(weights=steps)).weights
    return {
        name: duals[name].iterated((weight * products[name]).flatten())
        for name, weight in weights.items()
    }


MASKS: dict[str, type[MaskSearch]] = {
    "shared": SharedMask,
    "spectral": SpectralMask,
    "random": RandomMask,
}
