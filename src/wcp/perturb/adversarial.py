"""Adversarial training: the supervised loss at each input's worst neighbour."""

from functools import partial

import torch
from torch import Tensor, nn

from wcp.perturb.arguments import Arguments
from wcp.perturb.base import PerturbationLoss, WorstCase
from wcp.perturb.call import Call
from wcp.perturb.divergences import KL, Divergence, OverClasses
from wcp.perturb.outputs import Output
from wcp.perturb.spaces import Perturbation, Radius, Relative, check_radius, resize_each

RADIUS = Relative(0.1)
IGNORED_TARGET = -100  # This is what F.cross_entropy ignores.


class AdversarialLoss(PerturbationLoss):
    """The supervised loss at each input's worst neighbour, found in one gradient step.

    Call it as `loss(model, x, y)`, or with `labels=y` beside keyword inputs. Without targets it
    defends the model's own decisions.

    Parameters
    ----------
    epsilon : float or Relative, default=Relative(0.1)
        The radius of each example in `norm`. `Relative` gives both norms the same L2 length.
    norm : {"l2", "linf"}, default="l2"
        "linf" gives the fast gradient sign method.
    divergence : {"kl", "bernoulli", "squared"} or Divergence, optional
        As in `WCPLoss`.
    share_dropout : bool, default=False
        As in `WCPLoss`.
    ignore_index : int, default=-100
        The target of predictions that do not count, such as void pixels.
    input : str, optional
        As in `WCPLoss`.
    output : str, int or callable, optional
        As in `WCPLoss`.

    References
    ----------
    Goodfellow, Shlens and Szegedy, "Explaining and Harnessing Adversarial Examples", 2015.
    """

    def __init__(
        self,
        epsilon: Radius = RADIUS,
        *,
        norm: str = "l2",
        divergence: str | Divergence | None = None,
        share_dropout: bool = False,
        ignore_index: int = IGNORED_TARGET,
        input: str | None = None,
        output: Output = None,
    ) -> None:
        super().__init__(
            divergence=divergence, share_dropout=share_dropout, input=input, output=output
        )
        if norm not in ("l2", "linf"):
            raise ValueError(f"norm must be 'l2' or 'linf'; got {norm!r}.")
        if isinstance(epsilon, Relative) and epsilon.harm is not None:
            raise ValueError("harm bounds a divergence, which AdversarialLoss does not measure.")
        self.epsilon = check_radius("epsilon", epsilon)
        self.norm = norm
        self.ignore_index = ignore_index

    def _find(
        self, model: nn.Module, arguments: Arguments, divergence: Divergence, learning: bool
    ) -> WorstCase:
        arguments, given = _without_targets(arguments)
        call = Call(
            model,
            arguments,
            divergence,
            input=self.input,
            output=self.output,
            perturbs_input=bool(self.epsilon),
            replays_dropout=self.share_dropout,
            renormalises=False,
        )
        worst = Perturbation()
        with call.run(Perturbation()) as output:
            target = divergence.decide(output.detach()) if given is None else given.clone()
            supervised = partial(self._supervised, call, target)
            if call.input.offset is not None and output.requires_grad:
                (cotangent,) = torch.autograd.grad(supervised(output), output)
                (slope,) = call.pull_back(output, cotangent, [call.input.offset], keep_graph=False)
                worst.inputs = self._sized(call, call.input.without_padding(slope))
        return WorstCase(
            call=call,
            perturbation=worst,
            terms=lambda moved: {"supervised": supervised(moved)},
            share_dropout=self.share_dropout,
        )

    def _supervised(self, call: Call, target: Tensor, output: Tensor) -> Tensor:
        divergence = call.divergence
        soft = isinstance(divergence, KL) and target.is_floating_point()
        if soft or not isinstance(divergence, OverClasses):
            # Here every value is a real one, so none can mark a target as void.
            return call.mean(divergence.supervised(output, target))
        void = target.long() == self.ignore_index
        losses = divergence.supervised(output, target.masked_fill(void, 0))
        counts = ~void.reshape_as(losses)
        counted = call.mean(counts.to(losses.dtype)).clamp_min(1e-12)
        return call.mean(losses.where(counts, 0)) / counted

    def _sized(self, call: Call, gradient: Tensor) -> Tensor:
        direction = gradient.sign() if self.norm == "linf" else gradient
        if isinstance(self.epsilon, Relative):
            return resize_each(direction, self.epsilon.share * call.input.spread())
        if self.norm == "linf":
            return direction * self.epsilon
        return resize_each(direction, self.epsilon)


def _without_targets(arguments: Arguments) -> tuple[Arguments, Tensor | None]:
    """Part the model's own arguments from the targets: `labels`, or else the second argument."""
    positional, keywords = arguments
    if "labels" in keywords:
        rest = {name: value for name, value in keywords.items() if name != "labels"}
        return Arguments(positional, rest), keywords["labels"]
    if len(positional) > 1:
        return Arguments((positional[0], *positional[2:]), keywords), positional[1]
    return arguments, arguments.tensors().get((0, "labels"))
