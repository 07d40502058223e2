"""The public losses: a model and a batch in, a scalar to add to the training loss out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from wcp.perturb import steering
from wcp.perturb.arguments import Arguments
from wcp.perturb.call import Call, unwrapped
from wcp.perturb.clean_pass import CleanPass
from wcp.perturb.divergences import DIVERGENCES, KL, Divergence, OverClasses, SquaredError
from wcp.perturb.masks import MASKS, MaskSearch
from wcp.perturb.outputs import Output
from wcp.perturb.searches import SEARCHES, Search
from wcp.perturb.spaces import (
    Perturbation,
    Radius,
    Relative,
    check_radius,
    keep_mask,
    resize_each,
)

# What the plain formula takes for a setting that is not given.
INPUT_RADIUS = Relative(0.3)
WEIGHT_RADIUS = Relative(0.003, harm=0.1)
DROP_RATIO = 0.02

BEND_RADIUS, BEND_WEIGHT = Relative(0.3), 10.0

ADVERSARIAL_RADIUS = Relative(0.1)
IGNORED_TARGET = -100  # as in F.cross_entropy

Part = TypeVar("Part")
_Score = Callable[[Tensor], Tensor]  # the loss, as a function of the perturbed output
_Found = tuple[Call, Perturbation, _Score]


class PerturbationLoss(nn.Module, ABC):
    """Finds a worst case in a clean pass, then scores the model under it."""

    def __init__(
        self,
        epsilon: Radius,
        divergence: str | Divergence,
        share_dropout: bool,
        input: str | None,
        output: Output,
    ) -> None:
        super().__init__()
        self.epsilon = check_radius("epsilon", epsilon)
        self.divergence = _choose("divergence", divergence, DIVERGENCES)
        self.share_dropout, self.input, self.output = share_dropout, input, output

    def forward(self, model: nn.Module, /, *args: Any, **kwargs: Any) -> Tensor:
        """The loss of `model(*args, **kwargs)`."""
        wanted = torch.is_grad_enabled()
        call, worst, score = self._found(model, args, kwargs)
        with (
            torch.inference_mode(False),
            torch.set_grad_enabled(wanted),
            call.run(worst, same_dropout=self.share_dropout) as output,
        ):
            del worst  # as large as the model, and already added to its weights
            loss = score(output)
            call.accumulate(loss, output)
        return call.hand_on(loss)

    def perturbation(self, model: nn.Module, /, *args: Any, **kwargs: Any) -> Perturbation:
        """The worst case that a call with the same arguments would apply."""
        return self._found(model, args, kwargs)[1]

    def _found(self, model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Found:
        learning = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.enable_grad():
            return self._find(unwrapped(model), Arguments(args, kwargs), learning)

    @abstractmethod
    def _find(self, model: nn.Module, arguments: Arguments, learning: bool) -> _Found: ...

    def _bind(
        self, model: nn.Module, arguments: Arguments, probes: bool = False, steered: bool = False
    ) -> Call:
        return Call(
            model,
            arguments.suited_to(model),
            self.divergence,
            input=self.input,
            output=self.output,
            perturbs_input=bool(self.epsilon),
            replays_dropout=probes or self.share_dropout,
            renormalises=steered,
        )


class WCPLoss(PerturbationLoss):
    """Worst-case perturbations of inputs, weights and connections, with entropy minimisation.

    It needs no labels: `loss = F.cross_entropy(model(x), y) + regularizer(model, x_any)`.

    Left alone, it steers itself: it waits until the model has learnt its labels, sizes its radius
    by the harm that it does, and keeps the classes from merging. It does that best from
    what it has seen, so make it once, outside the loop. Naming `epsilon`, `entropy` or `balance`
    gives the papers' plain formula instead. For regression it penalises bends, and not slopes.
    A size or weight of 0 switches its part off.

    Args:
        epsilon: L2 radius per example, as a number or `Relative` to the batch's spread.
        weight_epsilon: L2 radius of all weight matrices together, or `Relative` to their norm.
        drop_ratio: Share of its connections that each of `drop_layers` loses.
        drop_layers: Names of modules or parameters. By default, the middle weight matrix.
        entropy: Weight of the clean predictions' mean entropy. Regression has none.
        balance: Weight of KL(mean prediction ‖ `class_prior`).
        class_prior: The classes' shares in the unlabeled data. Steering learns them if they are
            not given; `balance` takes them to be equal.
        divergence: "kl" for classes, "bernoulli" for sigmoid outputs, "squared" for regression.
        search: For the additive parts: "shared", "power", "random", "released" or a `Search`.
        mask: For the connections: "shared", "spectral", "random" or a `MaskSearch`.
        share_dropout: Whether the perturbed pass repeats the clean pass's dropout masks.
        steer: True steers whatever is named, which then stays as given; False never steers.
        input: The name of the tensor to perturb, where the batch has several that could be meant.
        output: Where the model's result holds the logits: a name, a place or a function of it.
    """

    class_prior: Tensor | None
    _PLAIN_ENTROPY = 0.3

    def __init__(
        self,
        epsilon: Radius | None = None,
        *,
        weight_epsilon: Radius | None = None,
        drop_ratio: float | None = None,
        drop_layers: str | Sequence[str] | None = None,
        entropy: float | None = None,
        balance: float | None = None,
        class_prior: Sequence[float] | Tensor | None = None,
        divergence: str | Divergence = "kl",
        search: str | Search = "shared",
        mask: str | MaskSearch = "shared",
        share_dropout: bool = False,
        steer: bool | None = None,
        input: str | None = None,
        output: Output = None,
    ) -> None:
        super().__init__(_or(epsilon, INPUT_RADIUS), divergence, share_dropout, input, output)
        has_classes = isinstance(self.divergence, OverClasses)
        squared = isinstance(self.divergence, SquaredError)
        if steer and not (has_classes or squared):
            raise ValueError("steer needs divergence='kl', 'bernoulli' or 'squared'.")
        unset = (epsilon, entropy, balance) == (None, None, None)
        steered = _or(steer, (has_classes or squared) and unset)
        self.steering = steering.Steering() if steered and has_classes else None
        self._straightens = steered and squared
        if self._straightens:
            # Under fresh dropout masks, a bend would be lost in the noise.
            self.epsilon, self.share_dropout = _or(epsilon, BEND_RADIUS), True
        self._steers_radius, self._steers_entropy = epsilon is None, entropy is None

        drops = not steered or drop_layers is not None or mask != "shared"
        self.drop_ratio = _or(drop_ratio, DROP_RATIO if drops else 0.0)
        self.drop_layers = [drop_layers] if isinstance(drop_layers, str) else drop_layers
        weight_epsilon = _or(weight_epsilon, 0.0 if steered else WEIGHT_RADIUS)
        self.weight_epsilon = check_radius("weight_epsilon", weight_epsilon)
        self.entropy = _or(entropy, 0.0 if steered else self._PLAIN_ENTROPY)
        self.balance = _or(balance, 0.0)
        if not 0 <= self.drop_ratio <= 1:
            raise ValueError(f"drop_ratio must be between 0 and 1; got {drop_ratio}.")
        if not (0 <= self.entropy < math.inf and 0 <= self.balance < math.inf):
            raise ValueError(f"entropy and balance must be zero or more; got {entropy}, {balance}.")
        if self.balance and not isinstance(self.divergence, KL):
            raise ValueError("balance needs classes that exclude each other: divergence='kl'.")
        self.register_buffer("class_prior", _shares(class_prior))
        # The steepest direction is the one in which a number most needs its bends.
        search = "random" if self._straightens and search == "shared" else search
        self.search = _choose("search", search, SEARCHES)
        self.mask = _choose("mask", mask, MASKS)

    def _find(self, model: nn.Module, arguments: Arguments, learning: bool) -> _Found:
        probes = self.search.probes or self.mask.probes
        call = self._bind(model, arguments, probes, self.steering is not None or self._straightens)
        dropped = call.weights.select(self.drop_layers) if self.drop_ratio else []
        with call.run(Perturbation()) as output:
            epsilon, score = self.epsilon, lambda moved: call.mean(call.divergence_at(moved))
            entropy = self.divergence.entropy(output) if self.entropy else None
            follows_entropy = entropy is not None
            terms = output.new_zeros(())
            if entropy is not None:
                terms = terms + self.entropy * call.mean(entropy)
            if self.balance:
                terms = terms + self.balance * self._imbalance(call, output)
            if self.steering is not None:
                course = self.steering.course(call, self._prior(output), learning)
                epsilon = course.epsilon if self._steers_radius else epsilon
                score = partial(course.score, sharpens=self._steers_entropy)
                terms = terms * course.weight
            start = call.accumulate(
                terms, output, at_input=follows_entropy, keep_graph=probes or not follows_entropy
            )

            sizes = epsilon, self.weight_epsilon, dropped, self.drop_ratio
            clean = CleanPass(
                call,
                output,
                *sizes,
                probes or self._straightens,
                start if follows_entropy else None,
                learning,
            )
            worst = self.search(clean) if epsilon or clean.shifted else Perturbation()
            scores = self.mask(clean) if dropped else {}
            worst.keep = {name: keep_mask(score, self.drop_ratio) for name, score in scores.items()}
            if self._straightens:
                score = self._bend(call, output, worst)

        settled = terms.detach()
        return call, worst, lambda moved: score(moved) + settled

    def _bend(self, call: Call, clean: Tensor, worst: Perturbation) -> _Score:
        """A number should have a slope, so only its departure from a straight line is penalised.

        The passes at −r and at 0 give their parts of the gradient here, and that at +r later.
        """

        def bend(behind: Tensor, middle: Tensor, ahead: Tensor) -> Tensor:
            return BEND_WEIGHT * call.mean(call.divergence(middle, (behind + ahead) / 2))

        with torch.no_grad(), call.run(worst, same_dropout=True) as output:
            ahead = output
        with call.run(worst.scaled(-1), same_dropout=True) as output:
            behind = output.detach()
            call.accumulate(bend(output, call.clean_output, ahead), output)
        call.accumulate(bend(behind, clean, ahead), clean)
        return partial(bend, behind, call.clean_output)

    def per_example(self, model: nn.Module, /, *args: Any, **kwargs: Any) -> Tensor:
        """The divergence that the worst case causes in each prediction, without a gradient."""
        call, worst, _ = self._found(model, args, kwargs)
        with torch.no_grad(), call.run(worst, same_dropout=self.share_dropout) as output:
            return call.without_padding(call.divergence_at(output))

    def _imbalance(self, call: Call, logits: Tensor) -> Tensor:
        classes = logits.shape[-1]
        totals = call.without_padding(logits.softmax(-1)).reshape(-1, classes).sum(0)
        mix = (totals / totals.sum().clamp_min(1)).clamp_min(1e-12)
        prior = self._prior(logits)
        return (mix * (mix * classes if prior is None else mix / prior).log()).sum()

    def _prior(self, logits: Tensor) -> Tensor | None:
        if self.class_prior is None or not isinstance(self.divergence, KL):
            return None
        if len(self.class_prior) != logits.shape[-1]:
            raise ValueError(
                f"class_prior has {len(self.class_prior)} classes; "
                f"the model has {logits.shape[-1]}."
            )
        return self.class_prior.to(logits)


class VATLoss(WCPLoss):
    """Virtual adversarial training: `WCPLoss` on the inputs alone. It steers itself likewise.

    `entropy=1` gives the paper's VAT with entropy minimisation, and `search="power"` its search.
    """

    _PLAIN_ENTROPY = 0.0

    def __init__(
        self,
        epsilon: Radius | None = None,
        *,
        entropy: float | None = None,
        balance: float | None = None,
        class_prior: Sequence[float] | Tensor | None = None,
        divergence: str | Divergence = "kl",
        search: str | Search = "shared",
        share_dropout: bool = False,
        steer: bool | None = None,
        input: str | None = None,
        output: Output = None,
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
            steer=steer,
            input=input,
            output=output,
        )


class AdversarialLoss(PerturbationLoss):
    """The supervised loss at each input's worst neighbour, found in one gradient step.

    Call it as `loss(model, x, y)`, or with `labels=y` beside keyword inputs. Without targets it
    defends the model's own decisions.

    Args:
        epsilon: Radius per example in `norm`. `Relative` gives both norms the same L2 length.
        norm: "l2", or "linf" for the fast gradient sign method.
        ignore_index: The target of predictions that do not count, such as void pixels.
    """

    def __init__(
        self,
        epsilon: Radius = ADVERSARIAL_RADIUS,
        *,
        norm: str = "l2",
        divergence: str | Divergence = "kl",
        share_dropout: bool = False,
        ignore_index: int = IGNORED_TARGET,
        input: str | None = None,
        output: Output = None,
    ) -> None:
        super().__init__(epsilon, divergence, share_dropout, input, output)
        if norm not in ("l2", "linf"):
            raise ValueError(f"norm must be 'l2' or 'linf'; got {norm!r}.")
        if isinstance(epsilon, Relative) and epsilon.harm is not None:
            raise ValueError("harm bounds a divergence, which AdversarialLoss does not measure.")
        self.norm, self.ignore_index = norm, ignore_index

    def _find(self, model: nn.Module, arguments: Arguments, learning: bool) -> _Found:
        arguments, given = _without_targets(model, arguments)
        call = self._bind(model, arguments)
        with call.run(Perturbation()) as output:
            target = self.divergence.decide(output.detach()) if given is None else given.clone()
            void = self._void(target)
            if void is not None:
                target = target.masked_fill(void, 0)

            def score(moved: Tensor) -> Tensor:
                losses = self.divergence.supervised(moved, target)
                if void is None:
                    return call.mean(losses)
                counts = ~void.reshape_as(losses)
                counted = call.mean(counts.to(losses.dtype)).clamp_min(1e-12)
                return call.mean(losses.where(counts, 0)) / counted

            if call.input.offset is None or not output.requires_grad:
                return call, Perturbation(), score
            (cotangent,) = torch.autograd.grad(score(output), output)
            (gradient,) = call.pull_back(output, cotangent, [call.input.offset], keep_graph=False)
        return call, Perturbation(self._sized(call, call.input.without_padding(gradient))), score

    def _void(self, target: Tensor) -> Tensor | None:
        """Where the targets do not count; None if every value is a real one."""
        soft = isinstance(self.divergence, KL) and target.is_floating_point()
        if soft or not isinstance(self.divergence, OverClasses):
            return None
        return target.long() == self.ignore_index

    def _sized(self, call: Call, gradient: Tensor) -> Tensor:
        direction = gradient.sign() if self.norm == "linf" else gradient
        if isinstance(self.epsilon, Relative):
            return resize_each(direction, self.epsilon.share * call.input.spread())
        return (
            direction * self.epsilon
            if self.norm == "linf"
            else resize_each(direction, self.epsilon)
        )


def _without_targets(model: nn.Module, arguments: Arguments) -> tuple[Arguments, Tensor | None]:
    """The model's own arguments, and the targets: `labels`, or else the second argument."""
    positional, keywords = arguments.suited_to(model)
    if "labels" in keywords:
        rest = {name: value for name, value in keywords.items() if name != "labels"}
        return Arguments(positional, rest), keywords["labels"]
    if len(positional) > 1:
        return Arguments((positional[0], *positional[2:]), keywords), positional[1]
    return arguments, arguments.tensors().get((0, "labels"))


def _or(given: Part | None, default: Part) -> Part:
    return default if given is None else given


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
