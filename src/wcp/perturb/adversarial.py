"""Adversarial training: the supervised loss at each input's worst neighbour."""

import torch
from torch import Tensor, nn

from wcp.common import InputError
from wcp.perturb.arguments import Arguments
from wcp.perturb.base import PerturbationLoss, WorstCase
from wcp.perturb.call import Call
from wcp.perturb.divergences import Divergence, OverClasses
from wcp.perturb.outputs import Output
from wcp.perturb.spaces import Perturbation, Radius, Relative, check_radius, resize_each

_DEFAULT_RADIUS = Relative(0.1)
# This is what F.cross_entropy ignores.
_IGNORED_TARGET = -100


class AdversarialLoss(PerturbationLoss):
    """The supervised loss at each input's worst neighbour, found in one gradient step [1]_.

    Call it as `loss(model, x, y)`, or with `labels=y` beside keyword inputs. The targets are
    class indices of shape (batch, ...) or probabilities. For sigmoid outputs and regression they
    have the output's shape. Without targets it defends the model's own decisions.

    Parameters
    ----------
    epsilon : float or Relative, default=Relative(0.1)
        The radius of each example in `norm`. `Relative` gives both norms the same L2 length.
    norm : {"l2", "linf"}, default="l2"
        "linf" gives the fast gradient sign method.
    divergence : {"kl", "bernoulli", "squared"} or Divergence, optional
        These give cross-entropy, binary cross-entropy and squared error. By default it follows
        the `problem_type` of a Hugging Face model, and is "kl" for any other.
    share_dropout : bool, default=False
        Whether the perturbed pass repeats the clean pass's dropout masks.
    ignore_index : int, default=-100
        The target of predictions that do not count, such as void pixels.
    input : str, optional
        The name of the tensor to perturb, where the batch has several that could be meant.
    output : str, int or callable, optional
        Where the model's result holds the logits: a name, an index or a function of it.

    See Also
    --------
    VATLoss : It needs no labels.

    References
    ----------
    .. [1] Goodfellow, Shlens and Szegedy, "Explaining and Harnessing Adversarial Examples", 2015.

    Examples
    --------
    >>> import torch
    >>> import torch.nn.functional as F
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> x = torch.randn(16, 8)
    >>> y = torch.randint(3, (16,))
    >>> adversarial = wcp.AdversarialLoss(0.1, norm="linf")
    >>> bool(adversarial(model, x, y) > F.cross_entropy(model(x), y))
    True
    """

    def __init__(
        self,
        epsilon: Radius = _DEFAULT_RADIUS,
        *,
        norm: str = "l2",
        divergence: str | Divergence | None = None,
        share_dropout: bool = False,
        ignore_index: int = _IGNORED_TARGET,
        input: str | None = None,
        output: Output = None,
    ) -> None:
        super().__init__(
            divergence=divergence, share_dropout=share_dropout, input=input, output=output
        )
        if norm not in ("l2", "linf"):
            raise InputError(f"norm must be 'l2' or 'linf'; got {norm!r}.")
        if isinstance(epsilon, Relative) and epsilon.harm is not None:
            raise InputError("harm bounds a divergence, which AdversarialLoss does not measure.")
        check_radius("epsilon", epsilon)
        self.epsilon = epsilon
        self.norm = norm
        self.ignore_index = ignore_index

    def _find(
        self, model: nn.Module, arguments: Arguments, divergence: Divergence, updates_state: bool
    ) -> WorstCase:
        arguments, labels = _split_off_targets(arguments)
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
            target = divergence.decide(output.detach()) if labels is None else labels.clone()
            if call.input.offset is not None and output.requires_grad:
                (cotangent,) = torch.autograd.grad(self._supervised(call, output, target), output)
                (gradient,) = call.vjp(output, cotangent, [call.input.offset], keep_graph=False)
                worst.inputs = self._sized(call, call.input.without_padding(gradient))
        return WorstCase(
            call=call,
            perturbation=worst,
            terms=lambda perturbed: {"supervised": self._supervised(call, perturbed, target)},
            share_dropout=self.share_dropout,
        )

    def _supervised(self, call: Call, output: Tensor, target: Tensor) -> Tensor:
        """Average the supervised loss over the targets that are not ignored."""
        divergence = call.divergence
        has_soft_labels = divergence.exclusive_classes and target.is_floating_point()
        if has_soft_labels or not isinstance(divergence, OverClasses):
            # Here every value is a real one, so none can mark a target as ignored.
            return call.mean(divergence.supervised(output, target))
        ignored = target.long() == self.ignore_index
        losses = divergence.supervised(output, target.masked_fill(ignored, 0))
        counted = ~ignored.reshape_as(losses)
        counted_share = call.mean(counted.to(losses.dtype)).clamp_min(1e-12)
        return call.mean(losses.where(counted, 0)) / counted_share

    def _sized(self, call: Call, gradient: Tensor) -> Tensor:
        """Give the step within the radius that goes furthest along `gradient`."""
        direction = gradient.sign() if self.norm == "linf" else gradient
        if isinstance(self.epsilon, Relative):
            return resize_each(direction, self.epsilon.share * call.input.spread())
        if self.norm == "linf":
            return direction * self.epsilon
        return resize_each(direction, self.epsilon)


def _split_off_targets(arguments: Arguments) -> tuple[Arguments, Tensor | None]:
    """Part the model's own arguments from the targets: `labels`, or else the second argument."""
    positional, keywords = arguments
    if "labels" in keywords:
        others = {name: value for name, value in keywords.items() if name != "labels"}
        return Arguments(positional, others), keywords["labels"]
    if len(positional) > 1:
        return Arguments(positional[:1] + positional[2:], keywords), positional[1]
    # A batch that the model takes whole may hold its labels.
    return arguments, arguments.tensors().get((0, "labels"))
