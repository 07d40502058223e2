"""What every loss does: find a worst case in a clean pass, then score the model under it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from wcp.perturb.arguments import Arguments
from wcp.perturb.call import Call, unwrapped
from wcp.perturb.divergences import DIVERGENCES, Divergence, divergence_for
from wcp.perturb.outputs import Output
from wcp.perturb.spaces import Perturbation

# From the perturbed output to the loss's terms, by name.
Terms = Callable[[Tensor], dict[str, Tensor]]


@dataclass
class WorstCase:
    """What a clean pass has found. The loss is `weight` times the sum of the `terms`."""

    call: Call
    perturbation: Perturbation
    terms: Terms
    share_dropout: bool
    weight: Tensor | float = 1.0
    metrics: dict[str, Tensor | float] = field(default_factory=dict)


class PerturbationLoss(nn.Module, ABC):
    """The base of the losses. A subclass says how the worst case is found."""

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
            self.divergence = choose("divergence", divergence, DIVERGENCES)
        self.share_dropout = share_dropout
        self.input = input
        self.output = output
        self._metrics: dict[str, Tensor | float] = {}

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
            A model that returns logits, or numbers for regression. It is left unchanged.
        *args, **kwargs
            One batch, as the model takes it. A lone mapping counts as keywords.

        Returns
        -------
        Tensor
            A scalar to add to the training loss.
        """
        wants_gradient = torch.is_grad_enabled()
        worst = self._worst_case(model, Arguments(args, kwargs))
        with (
            torch.inference_mode(False),
            torch.set_grad_enabled(wants_gradient),
            worst.call.run(worst.perturbation, same_dropout=worst.share_dropout) as output,
        ):
            # It is as large as the model, and has been added to the weights by now.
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
            As in a call.
        *args, **kwargs
            As in a call.

        Returns
        -------
        Perturbation
            The steps that are added to the inputs and weights, and the DropConnect masks.
        """
        return self._worst_case(model, Arguments(args, kwargs)).perturbation

    def _worst_case(self, model: nn.Module, arguments: Arguments) -> WorstCase:
        learning = torch.is_grad_enabled()
        model = unwrapped(model)
        divergence = self.divergence or divergence_for(model)
        with torch.inference_mode(False), torch.enable_grad():
            return self._find(model, arguments.suited_to(model), divergence, learning)

    @abstractmethod
    def _find(
        self, model: nn.Module, arguments: Arguments, divergence: Divergence, learning: bool
    ) -> WorstCase: ...


def choose[Part](kind: str, choice: str | Part, known: Mapping[str, Callable[[], Part]]) -> Part:
    """Make the part that `choice` names, or return `choice` if it is a part already."""
    if not isinstance(choice, str):
        return choice
    if choice not in known:
        raise ValueError(f"{kind} must be one of {', '.join(known)}; got {choice!r}.")
    return known[choice]()
