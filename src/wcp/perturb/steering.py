"""What a loss that was given no settings learns as it goes: how hard to push, and how far.

The cheapest way for a model to be smooth is to drop a class, and a model that has not learnt its
labels yet has nothing worth smoothing. Steering answers both from the predictions alone.
docs/method.md explains the parts, and docs/benchmarks.md how their numbers were chosen.
"""

from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from wcp.perturb.call import Call
from wcp.perturb.divergences import OverClasses
from wcp.perturb.spaces import Relative

_ENTROPY = 0.2  # of the perturbed predictions, as a weight beside their divergence

_FIRST_RADIUS, _SMALLEST_RADIUS, _LARGEST_RADIUS = 0.01, 1e-4, 0.2  # shares of the spread
_TEXT_SCALE = 5.0  # a text's spread is that of one word, and its radius is shared among them all
_HARM = 0.15  # the divergence that the radius aims at, as a share of the class mix's entropy
_RADIUS_RATE = 0.05

# Each pair is what any run gets, and what evenly sized classes get on top: their shares are
# known, so that a hard push cannot empty one.
_WEIGHT, _EVEN_WEIGHT = 0.1, 0.3
_BALANCE, _EVEN_BALANCE = 0.5, 1.0

_FIRST_CONFIDENCE = 0.05  # not zero, so that the very first call has a gradient
_CONFIDENCE_RATE = 0.2
# Adam undoes a small weight once the labels are fitted. Where classes form no clusters a long run
# would then drift, so the weight halves after this much experience and goes on falling.
_PATIENCE = 300.0
_ROWS_PER_CLASS = 13  # that the recent class mix remembers, whatever the batch size
_ANCHOR_SLACK = 2.0  # the anchor forgets as 1/t², so a mix that the data insists on wins out
_MIX_NOISE = 0.8  # the error of a log-share that was learnt from few labels, among many classes
_TINY = 1e-12


class _State(NamedTuple):
    """Views of one flat tensor, which is all zeros before the first batch."""

    calls: Tensor
    confidence: Tensor  # the share of the class mix's entropy that the predictions resolve
    experience: Tensor  # the calls so far, each counted by its confidence⁴
    log_growth: Tensor  # of the radius
    recent: Tensor  # the class mix of the last few batches, as [head, class]
    anchor: Tensor  # that of the confident calls so far

    @classmethod
    def of(cls, flat: Tensor, classes: int) -> "_State":
        return cls(*flat[:4], *flat[4:].view(2, -1, classes))


class Course:
    """What the state `flat` asks of one call, whose clean predictions are `chances`."""

    def __init__(self, flat: Tensor, call: Call, chances: Tensor, prior: Tensor | None) -> None:
        self._flat, self._call, self._chances = flat, call, chances
        heads, classes = chances.shape[-2:]
        state, floor = _State.of(flat, classes), 0.01 / classes
        logs = (state.anchor + floor if prior is None else prior[None]).log()
        even = _evenness(logs)
        self.anchor = (logs * (1 - even) if prior is None else logs).softmax(-1)
        self._shortfall = self.anchor / (state.recent + floor).log().softmax(-1)

        trust = even.square().mean()
        fading = (1 + (state.experience / _PATIENCE).square()).reciprocal()
        confidence = state.confidence.clamp_min(_FIRST_CONFIDENCE)
        self.weight = confidence**3 * (_WEIGHT * fading + _EVEN_WEIGHT * trust)
        self._radius = _FIRST_RADIUS * state.log_growth.exp()
        self.epsilon = Relative(self._radius * _TEXT_SCALE if call.input.is_text else self._radius)
        self._balance = (_BALANCE + _EVEN_BALANCE * trust) / heads

    def score(self, moved: Tensor, sharpens: bool) -> Tensor:
        """The loss for the perturbed output. Where gradients are on, the state learns from it.

        Every term is one of `moved`, so the clean pass needs no gradient for the weights.
        """
        call, divergence = self._call, self._call.divergence
        assert isinstance(divergence, OverClasses)
        harm, totals = call.mean(call.divergence_at(moved)), call.total(divergence.chances(moved))
        # KL(anchor ‖ mix), which is endless for an empty class. One batch is too small to show the
        # mix, so the recent ones give its value and its slope, and this one moves along that.
        gain = (self._shortfall * totals).sum() / totals[0].sum().detach().clamp_min(1)
        imbalance = torch.xlogy(self.anchor, self._shortfall).sum().clamp_min(0)
        loss = harm + self._balance * (imbalance + (gain.detach() - gain))
        if sharpens:
            loss = loss + _ENTROPY * call.mean(divergence.entropy(moved))
        if torch.is_grad_enabled():
            self._learn(harm.detach())
        return self.weight * loss

    def _learn(self, harm: Tensor) -> None:
        totals = self._call.total(self._chances)
        entropy = -self._call.total(torch.xlogy(self._chances, self._chances)).sum() / len(totals)
        count = totals[0].sum()
        seen = torch.cat([torch.stack([count, entropy, count * harm]), totals.flatten()])
        if dist.is_available() and dist.is_initialized():
            dist.all_reduce(seen)
        count, means = seen[0], seen[1:] / seen[0]
        entropy, harm, mix = means[0], means[1], means[2:].view_as(totals)

        classes = totals.shape[-1]
        state = _State.of(self._flat, classes)
        calls = state.calls + 1
        rate = torch.maximum(count / (count + _ROWS_PER_CLASS * classes), calls.reciprocal())
        recent = state.recent.lerp(mix, rate)
        resolved = (1 - entropy / _entropy(recent).clamp_min(1e-6)).clamp(1e-4, 1)
        confidence = state.confidence.lerp(resolved, _CONFIDENCE_RATE)
        lesson = confidence**4
        experience = state.experience + lesson
        anchor = state.anchor.lerp(recent, (_ANCHOR_SLACK * lesson / experience).clamp_max(1))
        aim = _HARM * _entropy(self.anchor)
        radius = adapted(self._radius, harm / aim, _RADIUS_RATE, _LARGEST_RADIUS)

        scalars = torch.stack([calls, confidence, experience, (radius / _FIRST_RADIUS).log()])
        moved = torch.cat([scalars, recent.flatten(), anchor.flatten()])
        # An overflowed or empty batch says nothing, and must not erase what earlier ones found.
        self._flat.copy_(torch.where(moved.isfinite().all(), moved, self._flat))


class Steering(nn.Module):
    """Keeps one state for each model that it meets; `state_dict` has that of the latest."""

    def __init__(self) -> None:
        super().__init__()
        self._latest = torch.zeros(0)
        self._by_model = WeakTensorKeyDictionary()
        # A loss that did not steer itself stored nothing.
        self.register_load_state_dict_pre_hook(_start_afresh_if_missing)

    def course(self, call: Call, prior: Tensor | None, learning: bool) -> Course:
        """The course for `call`, whose clean pass has been made."""
        assert isinstance(call.divergence, OverClasses)
        chances = call.divergence.chances(call.clean_output)
        size = 4 + 2 * chances.shape[-2:].numel()
        # A model is known by its head: a wrapper may be new at every step, and a body be shared.
        head = next(reversed(call.weights.parameters.values()), self._latest)
        # A state that was loaded goes to the first model that comes.
        state = self._by_model.get(head) if self._by_model else self._latest
        state = (
            chances.new_zeros(size) if state is None or len(state) != size else state.to(chances)
        )
        if learning:
            self._latest = self._by_model[head] = state
        return Course(state, call, chances, prior)

    def get_extra_state(self) -> Tensor:
        return self._latest.clone()

    def set_extra_state(self, state: Tensor) -> None:
        self._by_model.clear()
        # In place where it fits, because a compiled step refers to this very tensor.
        if len(state) == len(self._latest):
            self._latest.copy_(state)
        elif len(state) == 0:
            self._latest.zero_()
        else:
            self._latest = state.clone()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_by_model": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_by_model": WeakTensorKeyDictionary()})


def _start_afresh_if_missing(_: nn.Module, stored: dict[str, Any], prefix: str, *__: Any) -> None:
    stored.setdefault(f"{prefix}_extra_state", torch.zeros(0))


def _evenness(log_shares: Tensor) -> Tensor:
    """How much of the shares' unevenness is mere noise: a James–Stein factor, from 0 to 1.

    Among four classes or fewer the two cannot be told apart, and the shares stand as they are.
    """
    noise = _MIX_NOISE * max(0.0, 1 - 4 / log_shares.shape[-1])
    return (noise**2 / log_shares.var(-1, keepdim=True).clamp_min(_TINY)).clamp_max(1)


def adapted(radius: Tensor, excess: Tensor, rate: float, largest: float) -> Tensor:
    """`radius`, changed by at most the share `rate`, after doing `excess` times the harm wanted."""
    return (radius * (1 + rate * (1 - excess).clamp_min(-1))).clamp(_SMALLEST_RADIUS, largest)


def _entropy(mix: Tensor) -> Tensor:
    return -torch.xlogy(mix, mix).sum() / len(mix)
