"""The schedule of a loss that was given no settings: its weight, its sizes and its class balance.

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
from wcp.perturb.spaces import Relative, Sizes

# This weighs the entropy of the perturbed predictions, beside their divergence.
_ENTROPY_WEIGHT = 0.2

# This is the largest radius, as a share of the spread.
_MAX_RADIUS = 0.2
# A text's spread is that of one of its words, so its share is larger.
_MAX_TEXT_RADIUS = 1.0
# This is the divergence that the radius may cause, as a share of the class distribution's entropy.
_HARM = 0.03
# A convnet's weights and connections may each do as much harm again, up to these shares of them.
# On tables those two parts raised the error, so other models go without.
_MAX_WEIGHT_RADIUS = 0.01
_MAX_DROP_RATIO = 0.01

# Any run gets this weight on the whole loss, and this one on the class balance.
_LOSS_WEIGHT = 0.1
_BALANCE_WEIGHT = 0.5
# Evenly sized classes get these on top: their shares are known, so a hard push cannot empty one.
# Shares that the user gives get the firmer balance too.
_EVEN_LOSS_WEIGHT = 0.3
_EVEN_BALANCE_WEIGHT = 1.0
# This is the error of a log-share that was learnt from few labels, among many classes.
_LOG_SHARE_NOISE = 0.8
# Among this many classes or fewer, uneven shares cannot be told from noise.
_FEW_CLASSES = 4
# This much is spread over the classes, so that no share is zero.
_SMOOTHING = 0.01

# It is not zero, so that even an untrained model gets a gradient.
_MIN_CONFIDENCE = 0.05
# This is a batch's weight in the moving average of the confidence.
_CONFIDENCE_RATE = 0.2
# The recent class distribution remembers this many rows a class, whatever the batch size.
_ROWS_PER_CLASS = 13
# The anchor forgets as 1/t², so a distribution that the data insists on wins out.
_ANCHOR_FORGETTING = 2.0
# Adam undoes a small weight once the labels are fitted. Where classes form no clusters a long run
# would then drift, so the weight halves after this much experience and goes on falling.
_PATIENCE = 200.0
# With BatchNorm a dense network fits its labels, and starts to drift, that much sooner.
_BATCH_NORM_PATIENCE = 25.0

# A stored state starts with this many scalars.
_SCALARS = 3


class State(NamedTuple):
    """Running statistics of the predictions. They are stored as one flat tensor, at first zeros.

    Attributes
    ----------
    calls : Tensor of shape ()
        The number of batches so far.
    confidence : Tensor of shape ()
        The share of the class distribution's entropy that the predictions resolve.
    experience : Tensor of shape ()
        The batches so far, each counted by the fourth power of its confidence.
    recent : Tensor of shape (heads, classes)
        The mean prediction over the last few batches.
    anchor : Tensor of shape (heads, classes)
        The mean prediction over the confident batches so far.
    """

    calls: Tensor
    confidence: Tensor
    experience: Tensor
    recent: Tensor
    anchor: Tensor

    @classmethod
    def unflatten(cls, flat: Tensor, classes: int) -> "State":
        """Read a stored state."""
        calls, confidence, experience = flat[:_SCALARS]
        recent, anchor = flat[_SCALARS:].view(2, -1, classes)
        return cls(calls, confidence, experience, recent, anchor)

    def flatten(self) -> Tensor:
        """Give the tensor that is stored."""
        return torch.cat([part.flatten() for part in self])

    def updated(self, totals: Tensor, entropy: Tensor) -> "State":
        """Add a batch, given the sums of its probabilities and of their entropy."""
        rows = totals[0].sum()
        calls = self.calls + 1
        # The averages are plain means at first, so that the initial zeros leave no trace.
        min_rate = calls.reciprocal()

        remembered_rows = _ROWS_PER_CLASS * totals.shape[1]
        recent_rate = (rows / (rows + remembered_rows)).maximum(min_rate)
        recent = self.recent.lerp(totals / rows.clamp_min(1), recent_rate)

        resolved = 1 - entropy / (rows * _entropy(recent)).clamp_min(1e-6)
        batch_confidence = resolved.clamp(_MIN_CONFIDENCE, 1)
        confidence = self.confidence.lerp(batch_confidence, min_rate.clamp_min(_CONFIDENCE_RATE))

        batch_experience = confidence**4
        experience = self.experience + batch_experience
        anchor_rate = (_ANCHOR_FORGETTING * batch_experience / experience).clamp_max(1)
        anchor = self.anchor.lerp(recent, anchor_rate)
        return State(calls, confidence, experience, recent, anchor)


class SteeredCall:
    """The weight, the sizes and the extra terms that steering gives one call.

    Parameters
    ----------
    stored : Tensor
        The flat `State` before this batch. `terms` updates it in place.
    call : Call
        The call, whose clean pass has been made.
    probabilities : Tensor of shape (..., heads, classes)
        The clean predictions.
    prior : Tensor of shape (classes,) or None
        The classes' shares, if the user gave them.
    with_entropy : bool
        Whether the terms include the entropy.

    Attributes
    ----------
    weight : Tensor of shape ()
        The factor on the whole loss.
    sizes : Sizes
        The defaults for the sizes that the user did not name.
    confidence : Tensor of shape ()
        That of the state after this batch.
    """

    def __init__(
        self,
        stored: Tensor,
        call: Call,
        probabilities: Tensor,
        *,
        prior: Tensor | None,
        with_entropy: bool,
    ) -> None:
        heads, classes = probabilities.shape[-2:]
        self._stored = stored
        self._call = call
        self._with_entropy = with_entropy
        self._clean_totals = call.total(probabilities)
        self._clean_entropy = _entropy(call.without_padding(probabilities))
        earlier = State.unflatten(stored, classes)
        self._state = earlier.updated(self._clean_totals, self._clean_entropy)
        self.confidence = self._state.confidence

        floor = _SMOOTHING / classes
        if prior is None:
            log_shares = (self._state.anchor + floor).log()
            evenness = _evenness(log_shares)
            log_shares = log_shares * (1 - evenness)
        else:
            log_shares = prior[None].log()
            evenness = _evenness(log_shares)
        self._target = log_shares.softmax(dim=-1)
        self._target_ratio = self._target * (1 + floor * classes) / (self._state.recent + floor)

        trust = evenness.square().mean()
        self.weight = self._loss_weight(trust)
        trust_in_target = trust if prior is None else 1
        self._balance_weight = (_BALANCE_WEIGHT + _EVEN_BALANCE_WEIGHT * trust_in_target) / heads
        self.sizes = self._default_sizes()

    def _loss_weight(self, trust: Tensor) -> Tensor:
        """Weigh the loss by the confidence, and by the `trust` that the classes are even."""
        dense_batch_norm = self._call.renormalised and not self._call.weights.convolutional
        patience = _BATCH_NORM_PATIENCE if dense_batch_norm else _PATIENCE
        fading = _LOSS_WEIGHT / (1 + (self._state.experience / patience).square())
        return self.confidence**3 * (fading + _EVEN_LOSS_WEIGHT * trust)

    def _default_sizes(self) -> Sizes:
        max_radius = _MAX_TEXT_RADIUS if self._call.input.is_text else _MAX_RADIUS
        harm = _HARM * _entropy(self._target)
        epsilon = Relative(max_radius, harm=harm)
        if not self._call.weights.convolutional:
            return Sizes(epsilon=epsilon)
        return Sizes(
            epsilon=epsilon,
            weight_epsilon=Relative(_MAX_WEIGHT_RADIUS, harm=harm),
            drop_ratio=_MAX_DROP_RATIO,
            drop_harm=harm,
        )

    def terms(self, perturbed: Tensor) -> dict[str, Tensor]:
        """Compute the terms beside the divergence. Where gradients are on, remember the batch.

        Every term is one of `perturbed`, so the clean pass needs no gradient for the weights.
        """
        divergence = self._call.divergence
        assert isinstance(divergence, OverClasses)
        terms = {}
        if self._with_entropy:
            terms["entropy"] = _ENTROPY_WEIGHT * self._call.mean(divergence.entropy(perturbed))
        imbalance = self._imbalance(divergence.probabilities(perturbed))
        terms["balance"] = self._balance_weight * imbalance
        if torch.is_grad_enabled():
            self._store_state()
        return terms

    def _imbalance(self, probabilities: Tensor) -> Tensor:
        """Compute KL(target ‖ mean prediction), which is infinite for an empty class.

        One batch is too small to show the mean. So the recent batches give the value and the
        slope, and this one's `probabilities` move along that slope.
        """
        totals = self._call.total(probabilities)
        rows = self._clean_totals[0].sum()
        decrease = (totals * (self._target_ratio / rows.clamp_min(1))).sum()
        value = torch.xlogy(self._target, self._target_ratio).sum().clamp_min(0)
        return value + (decrease.detach() - decrease)

    def _store_state(self) -> None:
        state = self._state
        totals = self._clean_totals
        if dist.is_available() and dist.is_initialized():
            sums = torch.cat([self._clean_entropy[None], totals.flatten()])
            dist.all_reduce(sums)
            totals = sums[1:].view_as(totals)
            earlier = State.unflatten(self._stored, classes=totals.shape[1])
            state = earlier.updated(totals, entropy=sums[0])
        # An overflowed or empty batch says nothing, and must not erase what earlier ones found.
        flat = state.flatten()
        usable = flat.isfinite().all() & totals.any()
        self._stored.copy_(flat.where(usable, self._stored))


class Steering(nn.Module):
    """One `State` for each model that a loss meets. `state_dict` has that of the latest."""

    def __init__(self) -> None:
        super().__init__()
        self._latest = torch.zeros(0)
        self._by_model = WeakTensorKeyDictionary()
        # A loss that did not steer itself stored nothing.
        self.register_load_state_dict_pre_hook(_start_afresh_if_missing)

    def steer(
        self, call: Call, *, prior: Tensor | None, with_entropy: bool, updates_state: bool
    ) -> SteeredCall:
        """Steer `call`, whose clean pass has been made, by the state of its model."""
        assert isinstance(call.divergence, OverClasses)
        probabilities = call.divergence.probabilities(call.clean_output)
        size = _SCALARS + 2 * probabilities.shape[-2:].numel()
        # A model is known by its head: a wrapper may be new at every step, and a body be shared.
        head = next(reversed(call.weights.parameters.values()), self._latest)
        # A state that was loaded goes to the first model that comes.
        state = self._by_model.get(head) if self._by_model else self._latest
        if state is None or len(state) != size:
            state = probabilities.new_zeros(size)
        else:
            state = state.to(probabilities)
        if updates_state:
            self._latest = state
            self._by_model[head] = state
        return SteeredCall(state, call, probabilities, prior=prior, with_entropy=with_entropy)

    def get_extra_state(self) -> Tensor:
        return self._latest.clone()

    def set_extra_state(self, state: Tensor) -> None:
        self._by_model.clear()
        # Write in place where it fits, because a compiled step refers to this very tensor.
        if len(state) == len(self._latest):
            self._latest.copy_(state)
        elif len(state) == 0:
            self._latest.zero_()
        else:
            self._latest = state.clone()

    def __getstate__(self) -> dict[str, Any]:
        # Weak references cannot be pickled.
        return {**super().__getstate__(), "_by_model": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_by_model": WeakTensorKeyDictionary()})


def _start_afresh_if_missing(_: nn.Module, stored: dict[str, Any], prefix: str, *__: Any) -> None:
    stored.setdefault(f"{prefix}_extra_state", torch.zeros(0))


def _evenness(log_shares: Tensor) -> Tensor:
    """Estimate how much of the shares' unevenness is mere noise, as a James–Stein factor.

    It lies between 0 and 1. Among few classes it is 0, and the shares stand as they are.
    """
    classes = log_shares.shape[-1]
    noise = _LOG_SHARE_NOISE * max(0.0, 1 - _FEW_CLASSES / classes)
    variance = log_shares.var(dim=-1, keepdim=True).clamp_min(1e-12)
    return (noise**2 / variance).clamp_max(1)


def _entropy(probabilities: Tensor) -> Tensor:
    """Average the entropy over the heads, and sum it over any predictions."""
    heads = probabilities.shape[-2]
    return torch.special.entr(probabilities).sum() / heads
