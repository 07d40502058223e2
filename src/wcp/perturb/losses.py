"""The public losses: a model and a batch in, a scalar to add to the training loss out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from wcp.perturb.call import Call
from wcp.perturb.clean_pass import CleanPass
from wcp.perturb.divergences import DIVERGENCES, KL, Divergence
from wcp.perturb.inputs import Arguments, gather_arguments
from wcp.perturb.masks import MASKS, MaskSearch
from wcp.perturb.searches import SEARCHES, Search
from wcp.perturb.spaces import (
    Perturbation,
    Radius,
    Relative,
    check_radius,
    keep_mask,
    resize_each,
)

INPUT_RADIUS = Relative(0.3)
WEIGHT_RADIUS = Relative(0.003, harm=0.1)
DROP_RATIO = 0.02
ADVERSARIAL_RADIUS = Relative(0.1)
IGNORED_TARGET = -100  # as in F.cross_entropy

Part = TypeVar("Part")
# A bound call, its worst case, and the loss as a function of the output under that.
_Found = tuple[Call, Perturbation, Callable[[Tensor], Tensor]]


class PerturbationLoss(nn.Module, ABC):
    """Finds a worst case in a clean pass, then scores the model under it."""

    def __init__(self, epsilon: Radius, divergence: str | Divergence, share_dropout: bool) -> None:
        super().__init__()
        self.epsilon = check_radius("epsilon", epsilon)
        self.divergence = _choose("divergence", divergence, DIVERGENCES)
        self.share_dropout = share_dropout

    def forward(self, model: nn.Module, /, *args: Any, **kwargs: Any) -> Tensor:
        """The loss of `model(*args, **kwargs)`."""
        wanted = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.enable_grad():
            call, worst, score = self._find(model, gather_arguments(args, kwargs))
            with (
                torch.set_grad_enabled(wanted),
                call.run(worst, same_dropout=self.share_dropout) as output,
            ):
                del worst  # as large as the model, and already added to its weights
                loss = score(output)
                call.accumulate(loss, output)
        return call.hand_on(loss)

    def perturbation(self, model: nn.Module, /, *args: Any, **kwargs: Any) -> Perturbation:
        """The worst case that a call with the same arguments would apply."""
        with torch.inference_mode(False), torch.enable_grad():
            return self._find(model, gather_arguments(args, kwargs))[1]

    @abstractmethod
    def _find(self, model: nn.Module, arguments: Arguments) -> _Found: ...

    def _bind(self, model: nn.Module, arguments: Arguments, probes: bool = False) -> Call:
        return Call(
            model,
            arguments,
            self.divergence,
            perturbs_input=bool(self.epsilon),
            replays_dropout=probes or self.share_dropout,
        )


class WCPLoss(PerturbationLoss):
    """Worst-case perturbations of inputs, weights and connections, with entropy minimisation.

    It needs no labels: `loss = F.cross_entropy(model(x), y) + WCPLoss()(model, x_any)`.
    A size or weight of 0 switches its part off.

    Args:
        epsilon: L2 radius per example, as a number or `Relative` to the batch's spread.
        weight_epsilon: L2 radius of all weight matrices together, or `Relative` to their norm.
        drop_ratio: Share of its connections that each of `drop_layers` loses.
        drop_layers: Names of modules or parameters. By default, the middle weight matrix.
        entropy: Weight of the clean predictions' mean entropy. Regression has none.
        balance: Weight of KL(mean prediction ‖ `class_prior`).
        class_prior: The classes' shares in the unlabeled data; equal by default.
        divergence: "kl" for classes, "bernoulli" for sigmoid outputs, "squared" for regression.
        search: For the additive parts: "shared", "power", "random", "released" or a `Search`.
        mask: For the connections: "shared", "spectral", "random" or a `MaskSearch`.
        share_dropout: Whether the perturbed pass repeats the clean pass's dropout masks.
    """

    class_prior: Tensor | None

    def __init__(
        self,
        epsilon: Radius = INPUT_RADIUS,
        *,
        weight_epsilon: Radius = WEIGHT_RADIUS,
        drop_ratio: float = DROP_RATIO,
        drop_layers: str | Sequence[str] | None = None,
        entropy: float = 0.3,
        balance: float = 0.0,
        class_prior: Sequence[float] | Tensor | None = None,
        divergence: str | Divergence = "kl",
        search: str | Search = "shared",
        mask: str | MaskSearch = "shared",
        share_dropout: bool = False,
    ) -> None:
        super().__init__(epsilon, divergence, share_dropout)
        if not 0 <= drop_ratio <= 1:
            raise ValueError(f"drop_ratio must be between 0 and 1; got {drop_ratio}.")
        if not (0 <= entropy < math.inf and 0 <= balance < math.inf):
            raise ValueError(f"entropy and balance must be zero or more; got {entropy}, {balance}.")
        if balance and not isinstance(self.divergence, KL):
            raise ValueError("balance needs classes that exclude each other: divergence='kl'.")
        self.weight_epsilon = check_radius("weight_epsilon", weight_epsilon)
        self.drop_ratio = drop_ratio
        self.drop_layers = [drop_layers] if isinstance(drop_layers, str) else drop_layers
        self.entropy, self.balance = entropy, balance
        self.register_buffer("class_prior", _shares(class_prior))
        self.search = _choose("search", search, SEARCHES)
        self.mask = _choose("mask", mask, MASKS)

    def _find(self, model: nn.Module, arguments: Arguments) -> _Found:
        probes = self.search.probes or self.mask.probes
        call = self._bind(model, arguments, probes)
        dropped = call.weights.select(self.drop_layers) if self.drop_ratio else []
        with call.run(Perturbation()) as output:
            entropy = self.divergence.entropy(output) if self.entropy else None
            steered = entropy is not None
            terms = output.new_zeros(())
            if entropy is not None:
                terms = terms + self.entropy * call.mean(entropy)
            if self.balance:
                terms = terms + self.balance * self._imbalance(call, output)
            start = call.accumulate(
                terms, output, at_input=steered, keep_graph=probes or not steered
            )

            sizes = self.epsilon, self.weight_epsilon, dropped, self.drop_ratio
            steering = start if steered else None
            clean = CleanPass(call, output, *sizes, keep_graph=probes, steering=steering)
            worst = self.search(clean) if self.epsilon or clean.shifted else Perturbation()
            scores = self.mask(clean) if dropped else {}
            worst.keep = {name: keep_mask(score, self.drop_ratio) for name, score in scores.items()}

        settled = terms.detach()
        return call, worst, lambda moved: call.mean(call.divergence_at(moved)) + settled

    def per_example(self, model: nn.Module, /, *args: Any, **kwargs: Any) -> Tensor:
        """The divergence that the worst case causes in each prediction, without a gradient."""
        with torch.inference_mode(False), torch.enable_grad():
            call, worst, _ = self._find(model, gather_arguments(args, kwargs))
        with torch.no_grad(), call.run(worst, same_dropout=self.share_dropout) as output:
            return call.without_padding(call.divergence_at(output))

    def _imbalance(self, call: Call, logits: Tensor) -> Tensor:
        classes = logits.shape[-1]
        totals = call.without_padding(logits.softmax(-1)).reshape(-1, classes).sum(0)
        mix = (totals / totals.sum().clamp_min(1)).clamp_min(1e-12)
        if self.class_prior is None:
            return (mix * (mix * classes).log()).sum()
        if len(self.class_prior) != classes:
            raise ValueError(
                f"class_prior has {len(self.class_prior)} classes; the model has {classes}."
            )
        return (mix * (mix / self.class_prior.to(mix)).log()).sum()


class VATLoss(WCPLoss):
    """Virtual adversarial training: `WCPLoss` on the inputs alone.

    `entropy=1` gives the paper's VAT with entropy minimisation, and `search="power"` its search.
    """

    def __init__(
        self,
        epsilon: Radius = INPUT_RADIUS,
        *,
        entropy: float = 0.0,
        balance: float = 0.0,
        class_prior: Sequence[float] | Tensor | None = None,
        divergence: str | Divergence = "kl",
        search: str | Search = "shared",
        share_dropout: bool = False,
    ) -> None:
        super().__init__(
            epsilon,
            weight_epsilon=0.0,
            drop_ratio=0.0,
            entropy=entropy,
            balance=balance,
            class_prior=class_prior,
            divergence=divergence,
            search=search,
            share_dropout=share_dropout,
        )


class AdversarialLoss(PerturbationLoss):
    """The supervised loss at each input's worst neighbour, found in one gradient step.

    Call it as `loss(model, x, y)`, or with `labels=y` beside keyword inputs. Without targets it
    defends the model's own decisions.

    Args:
        epsilon: Radius per example in `norm`. `Relative` gives both norms the same L2 length.
        norm: "l2", or "linf" for the fast gradient sign method.
    """

    def __init__(
        self,
        epsilon: Radius = ADVERSARIAL_RADIUS,
        *,
        norm: str = "l2",
        divergence: str | Divergence = "kl",
        share_dropout: bool = False,
    ) -> None:
        super().__init__(epsilon, divergence, share_dropout)
        if norm not in ("l2", "linf"):
            raise ValueError(f"norm must be 'l2' or 'linf'; got {norm!r}.")
        if isinstance(epsilon, Relative) and epsilon.harm is not None:
            raise ValueError("harm bounds a divergence, which AdversarialLoss does not measure.")
        self.norm = norm

    def _find(self, model: nn.Module, arguments: Arguments) -> _Found:
        given = arguments.pop("labels" if "labels" in arguments else 1, None)
        call = self._bind(model, arguments)
        with call.run(Perturbation()) as output:
            target = self.divergence.decide(output.detach()) if given is None else given.clone()

            def score(moved: Tensor) -> Tensor:
                losses = self.divergence.supervised(moved, target)
                if target.is_floating_point() or not isinstance(self.divergence, KL):
                    return call.mean(losses)
                counted = call.mean((target != IGNORED_TARGET).to(losses.dtype))
                return call.mean(losses) / counted.clamp_min(1e-12)

            if call.input.offset is None or not output.requires_grad:
                return call, Perturbation(), score
            (cotangent,) = torch.autograd.grad(score(output), output)
            (gradient,) = call.pull_back(output, cotangent, [call.input.offset], keep_graph=False)
        return call, Perturbation(self._sized(call, call.input.without_padding(gradient))), score

    def _sized(self, call: Call, gradient: Tensor) -> Tensor:
        direction = gradient.sign() if self.norm == "linf" else gradient
        if isinstance(self.epsilon, Relative):
            return resize_each(direction, self.epsilon.share * call.input.spread())
        return (
            direction * self.epsilon
            if self.norm == "linf"
            else resize_each(direction, self.epsilon)
        )


def _choose(kind: str, choice: str | Part, known: Mapping[str, Callable[[], Part]]) -> Part:
    if not isinstance(choice, str):
        return choice
    if choice not in known:
        raise ValueError(f"{kind} must be one of {', '.join(known)}; got {choice!r}.")
    return known[choice]()


def _shares(prior: Sequence[float] | Tensor | None) -> Tensor | None:
    if prior is None:
        return None
    shares = torch.as_tensor(prior, dtype=torch.float32)
    if shares.ndim != 1 or not (shares.isfinite() & (shares > 0)).all():
        raise ValueError("class_prior must be one positive number per class.")
    return shares / shares.sum()
