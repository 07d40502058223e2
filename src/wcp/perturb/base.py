"""What every loss does: find a worst case in a clean pass, then score the model under it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from wcp.common import InputError
from wcp.perturb.arguments import Arguments
from wcp.perturb.call import Call
from wcp.perturb.divergences import DIVERGENCES, Divergence, divergence_for
from wcp.perturb.outputs import Output
from wcp.perturb.spaces import Perturbation

# This computes the loss's terms, by name, from the perturbed output.
Terms = Callable[[Tensor], dict[str, Tensor]]
Metrics = dict[str, Tensor | float]


@dataclass
class WorstCase:
    """What a clean pass has found. The loss is `weight` times the sum of the `terms`."""

    call: Call
    perturbation: Perturbation
    terms: Terms
    share_dropout: bool
    weight: Tensor | float = 1.0
    metrics: Metrics = field(default_factory=dict)


class PerturbationLoss(nn.Module, ABC):
    """The base of the losses. A subclass says how the worst case is found.

    A call makes a clean pass, finds a perturbation, and scores a pass under it. It changes no
    parameter, buffer, gradient, input or mode of the model.

    Parameters
    ----------
    divergence : {"kl", "bernoulli", "squared"}, Divergence or None
        How outputs are compared. None follows the `problem_type` of a Hugging Face model, and
        is "kl" for any other.
    share_dropout : bool
        Whether the perturbed pass repeats the clean pass's dropout masks.
    input : str or None
        The name of the tensor to perturb, where the batch has several that could be meant.
    output : str, int, callable or None
        Where the model's result holds the logits: a name, an index or a function of it.

    See Also
    --------
    WCPLoss, VATLoss, AdversarialLoss : The losses to use.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> loss = wcp.AdversarialLoss()
    >>> isinstance(loss, wcp.perturb.PerturbationLoss)
    True
    >>> value = loss(torch.nn.Linear(8, 3), torch.randn(16, 8))
    >>> sorted(loss.metrics)
    ['loss', 'supervised', 'weight']
    """

    def __init__(
        self,
        *,
        divergence: str | Divergence | None,
        share_dropout: bool,
        input: str | None,
        output: Output,
    ) -> None:
        super().__init__()
        self.divergence: Divergence | None = None
        if divergence is not None:
            self.divergence = resolve("divergence", divergence, DIVERGENCES)
        self.share_dropout = share_dropout
        self.input = input
        self.output = output
        self._metrics: Metrics = {}

    @property
    def metrics(self) -> dict[str, float]:
        """The figures of the latest call, for a log. Reading them waits for the device.

        Returns
        -------
        dict of str to float
            The `loss`, which is `weight` times the sum of its terms; each term; and the sizes of
            the perturbation. It is empty before the first call. docs/losses.md lists the names.
        """
        return {name: float(value) for name, value in self._metrics.items()}

    def forward(self, model: nn.Module, /, *args: Any, **kwargs: Any) -> Tensor:
        """Compute the loss of `model(*args, **kwargs)`.

        Parameters
        ----------
        model : torch.nn.Module
            A model that returns logits of shape (batch, classes), or numbers for regression.
            Logits may also be per pixel or per token. The model is left unchanged.
        *args, **kwargs
            One batch, as the model takes it. A lone mapping counts as keywords.

        Returns
        -------
        Tensor of shape ()
            The value to add to the training loss. It has no second derivative.
        """
        wants_gradient = torch.is_grad_enabled()
        worst = self._worst_case(model, Arguments(args, kwargs))
        with (
            torch.inference_mode(False),
            torch.set_grad_enabled(wants_gradient),
            worst.call.run(worst.perturbation, same_dropout=worst.share_dropout) as output,
        ):
            # Free the perturbation. It is as large as the model, and has been applied by now.
            worst.perturbation = Perturbation()
            terms = worst.terms(output)
            loss = worst.weight * torch.stack(list(terms.values())).sum()
            worst.call.accumulate(loss, output)
        values = {name: term.detach() for name, term in terms.items()}
        self._metrics = {"loss": loss.detach(), "weight": worst.weight, **values, **worst.metrics}
        return worst.call.hand_on(loss)

    def perturbation(self, model: nn.Module, /, *args: Any, **kwargs: Any) -> Perturbation:
        """Find the worst case that a call with the same arguments would apply.

        Parameters
        ----------
        model : torch.nn.Module
            As in `forward`.
        *args, **kwargs
            As in `forward`.

        Returns
        -------
        Perturbation
            The steps that are added to the inputs and weights, and the DropConnect masks.
        """
        return self._worst_case(model, Arguments(args, kwargs)).perturbation

    def _worst_case(self, model: nn.Module, arguments: Arguments) -> WorstCase:
        updates_state = torch.is_grad_enabled()
        model = _unwrap(model)
        divergence = self.divergence or divergence_for(model)
        # A search needs gradients even where the caller wants none.
        with torch.inference_mode(False), torch.enable_grad():
            return self._find(model, arguments.suited_to(model), divergence, updates_state)

    @abstractmethod
    def _find(
        self, model: nn.Module, arguments: Arguments, divergence: Divergence, updates_state: bool
    ) -> WorstCase:
        """Make the clean pass and find the worst case. Under `no_grad`, no state may be updated."""


def resolve[Part](
    argument: str, choice: str | Part, by_name: Mapping[str, Callable[[], Part]]
) -> Part:
    """Make the part that `choice` names, or return `choice` if it is a part already."""
    if not isinstance(choice, str):
        return choice
    if choice not in by_name:
        raise InputError(f"{argument} must be one of {', '.join(by_name)}; got {choice!r}.")
    return by_name[choice]()


def _unwrap(model: nn.Module) -> nn.Module:
    """Take a model out of DistributedDataParallel or torch.compile, which prefix its names."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"The first argument must be an nn.Module, not {type(model).__name__}.")
    if isinstance(model, nn.parallel.DistributedDataParallel):
        return _unwrap(model.module)
    if "_orig_mod" in model._modules:
        return _unwrap(model.get_submodule("_orig_mod"))
    return model
