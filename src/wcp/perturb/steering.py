"""What a loss that was given no settings learns as it goes: how hard to push, and how far.

The cheapest way for a model to be smooth is to drop a class, and a model that has not learnt its
labels yet has nothing worth smoothing. Steering answers both from the predictions alone.
docs/method.md explains the parts, and docs/benchmarks.md how their numbers were chosen.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from wcp.perturb.call import Call
from wcp.perturb.divergences import OverClasses
from wcp.perturb.spaces import Relative, Sizes

_ENTROPY = 0.2  # of the perturbed predictions, as a weight beside their divergence
# The largest radius, as a share of the spread. A text's spread is that of one of its words.
_RADIUS, _TEXT_RADIUS = 0.2, 1.0
_HARM = 0.03  # the divergence that the radius may cause, as a share of the class mix's entropy
# A convnet's weights and connections may each do as much harm again, up to these shares of them.
# On tables those two parts raised the error, so other models go without.
_WEIGHT_RADIUS = 0.01
_DROP_RATIO = 0.01

# Each pair is what any run gets, and what evenly sized classes get on top: their shares are
# known, so that a hard push cannot empty one. Shares that are given get the firmer balance too.
_WEIGHT, _EVEN_WEIGHT = 0.1, 0.3
_BALANCE, _EVEN_BALANCE = 0.5, 1.0
_MIX_NOISE = 0.8  # the error of a log-share that was learnt from few labels, among many classes

_LEAST_CONFIDENCE = 0.05  # not zero, so that even an untrained model gets a gradient
_CONFIDENCE_RATE = 0.2
_ROWS_PER_CLASS = 13  # that the recent class mix remembers, whatever the batch size
_ANCHOR_SLACK = 2.0  # the anchor forgets as 1/t², so a mix that the data insists on wins out
# Adam undoes a small weight once the labels are fitted. Where classes form no clusters a long run
# would then drift, so the weight halves after this much experience and goes on falling.
_PATIENCE = 200.0
# With BatchNorm a dense network fits its labels, and starts to drift, that much sooner.
_BATCH_NORM_PATIENCE = 25.0


class State(NamedTuple):
    """It is stored as one flat tensor, which is all zeros before the first batch."""

    calls: Tensor
    confidence: Tensor  # the share of the class mix's entropy that the predictions resolve
    experience: Tensor  # the calls so far, each counted by its confidence⁴
    recent: Tensor  # the class mix of the last few batches, as [head, class]
    anchor: Tensor  # that of the confident calls so far

    @classmethod
    def of(cls, flat: Tensor, classes: int) -> "State":
        return cls(*flat[:3], *flat[3:].view(2, -1, classes))

    def flat(self) -> Tensor:
        return torch.cat([part.flatten() for part in self])

    def after(self, totals: Tensor, entropy: Tensor) -> "State":
        """The state after a batch with these sums: of its chances, and of their entropy."""
        count, calls = totals[0].sum(), self.calls + 1
        at_least = calls.reciprocal()  # a plain mean at first, so that the zeros leave no trace
        rate = (count / (count + _ROWS_PER_CLASS * totals.shape[1])).maximum(at_least)
        recent = self.recent.lerp(totals / count.clamp_min(1), rate)
        resolved = 1 - entropy / (count * _entropy(recent)).clamp_min(1e-6)
        confidence = self.confidence.lerp(
            resolved.clamp(_LEAST_CONFIDENCE, 1), at_least.clamp_min(_CONFIDENCE_RATE)
        )
        lesson = confidence**4
        experience = self.experience + lesson
        anchor = self.anchor.lerp(recent, (_ANCHOR_SLACK * lesson / experience).clamp_max(1))
        return State(calls, confidence, experience, recent, anchor)


class Course:
    """What the state `stored` and the clean predictions' `chances` ask of one call."""

    def __init__(self, stored: Tensor, call: Call, chances: Tensor, prior: Tensor | None) -> None:
        heads, classes = chances.shape[-2:]
        self._stored, self._call = stored, call
        self._seen = call.total(chances), _entropy(call.without_padding(chances))
        self._state = state = State.of(stored, classes).after(*self._seen)

        floor = 0.01 / classes
        logs = (state.anchor + floor if prior is None else prior[None]).log()
        even = _evenness(logs)
        self._anchor = (logs * (1 - even) if prior is None else logs).softmax(-1)
        self._shortfall = self._anchor * (1 + floor * classes) / (state.recent + floor)

        trust = even.square().mean()
        convolutional = call.weights.convolutional
        patience = _BATCH_NORM_PATIENCE if call.renormalised and not convolutional else _PATIENCE
        fading = _WEIGHT / (1 + (state.experience / patience).square())
        self.weight = state.confidence**3 * (fading + _EVEN_WEIGHT * trust)
        self._balance = (_BALANCE + _EVEN_BALANCE * (trust if prior is None else 1)) / heads
        largest = _TEXT_RADIUS if call.input.is_text else _RADIUS
        harm = _HARM * _entropy(self._anchor)
        self.sizes = Sizes(epsilon=Relative(largest, harm=harm))
        if convolutional:
            self.sizes = replace(
                self.sizes,
                weight_epsilon=Relative(_WEIGHT_RADIUS, harm=harm),
                drop_ratio=_DROP_RATIO,
                drop_harm=harm,
            )
        self.confidence = state.confidence

    def terms(self, moved: Tensor, with_entropy: bool) -> dict[str, Tensor]:
        """The terms beside the divergence. Where gradients are on, the batch is remembered.

        Every term is one of `moved`, so the clean pass needs no gradient for the weights.
        """
        call, divergence = self._call, self._call.divergence
        assert isinstance(divergence, OverClasses)
        terms = {}
        if with_entropy:
            terms["entropy"] = _ENTROPY * call.mean(divergence.entropy(moved))
        # KL(anchor ‖ mix), which is endless for an empty class. One batch is too small to show the
        # mix, so the recent ones give its value and its slope, and this one moves along that.
        totals, count = call.total(divergence.chances(moved)), self._seen[0][0].sum()
        gain = (totals * (self._shortfall / count.clamp_min(1))).sum()
        imbalance = torch.xlogy(self._anchor, self._shortfall).sum().clamp_min(0)
        terms["balance"] = self._balance * (imbalance + (gain.detach() - gain))
        if torch.is_grad_enabled():
            self._remember()
        return terms

    def _remember(self) -> None:
        state, (totals, entropy) = self._state, self._seen
        if dist.is_available() and dist.is_initialized():
            seen = torch.cat([entropy[None], totals.flatten()])
            dist.all_reduce(seen)
            totals = seen[1:].view_as(totals)
            state = State.of(self._stored, totals.shape[1]).after(totals, seen[0])
        # An overflowed or empty batch says nothing, and must not erase what earlier ones found.
        flat = state.flat()
        usable = flat.isfinite().all() & totals.any()
        self._stored.copy_(flat.where(usable, self._stored))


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
        size = 3 + 2 * chances.shape[-2:].numel()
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
    return (noise**2 / log_shares.var(-1, keepdim=True).clamp_min(1e-12)).clamp_max(1)


def _entropy(chances: Tensor) -> Tensor:
    """The mean over the heads, summed over any predictions."""
    return torch.special.entr(chances).sum() / chances.shape[-2]
