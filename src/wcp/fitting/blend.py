"""How much to trust each expert, judged on labels that it never saw."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from wcp.fitting.evidence import Evidence
from wcp.networks.expert import NETWORK, Blend

# Before any evidence: the weights of the network and of the labels-only model.
_EXPECTED = (0.7, 0.3)
_PRIOR_WIDTH = 0.4
_NEGLIGIBLE_SHARE = 0.05
_LEAST_SHARPNESS = 0.05  # with no signal it would be zero, leaving nothing to rank by
_THREAD_POOLS = ThreadpoolController()


class Expert(NamedTuple):
    model: nn.Module
    held_out: Tensor  # its scores for the held-out labels, from when it had not seen them


@dataclass
class Outcome:
    blend: Blend
    design: dict[str, Any]
    evidence: Evidence
    held_out_rows: Tensor
    held_out_probabilities: Tensor
    history: list[dict[str, float]]


def pool_weights(scores: Tensor, codes: Tensor, expected: Tensor) -> Tensor:
    """Weights w ≥ 0 under which softmax(`scores` · w) best predicts `codes`.

    `scores` is [label, class, expert]. A Gaussian prior around `expected`
    keeps a handful of labels from deciding too much. The weights' sum is the calibration.
    """
    if len(codes) == 0:
        return expected
    scores = scores.double()
    # Platt's smoothing: n labels without a mistake do not show that there will never be one.
    smoothing = 1 / (len(codes) + 2)

    def objective(candidate: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(candidate, requires_grad=True)
        misfit = F.cross_entropy(
            scores @ weights, codes, reduction="sum", label_smoothing=smoothing
        )
        cost = misfit + ((weights - expected) / _PRIOR_WIDTH).square().sum() / 2
        return cost.item(), torch.autograd.grad(cost, weights)[0].numpy()

    # SciPy's idle threads spin, and would keep torch's off the cores between its calls.
    with torch.enable_grad(), _THREAD_POOLS.limit(limits=1, user_api="blas"):
        best = minimize(objective, expected.numpy(), jac=True, bounds=[(0, None)] * len(expected))
    return torch.tensor(best.x).float()


def pool_evenly(scores: Tensor, codes: Tensor) -> Tensor:
    """`pool_weights` for experts that start as equals."""
    return pool_weights(scores, codes, torch.full(scores.shape[-1:], 1 / scores.shape[-1]))


def conclude(
    network: Expert,
    rivals: Mapping[str, Expert],
    rows: Tensor,
    codes: Tensor,
    given_mix: Tensor,
    class_mix: Tensor,
    design: dict[str, Any],
    history: list[dict[str, float]],
) -> Outcome:
    """Blend the network with its labels-only `rivals`, as the held-out `codes` support.

    The network was trained for the pool's `class_mix`, and the rivals on the labels' `given_mix`.
    Held-out labels come in the latter, so that is where the weights are fitted.
    """
    shift = (class_mix / given_mix).log()
    importance = shift.exp()[codes] / shift.exp()[codes].sum()

    def mistakes(scores: Tensor) -> Tensor:
        return ((scores + shift).argmax(1) != codes).float()

    def error(scores: Tensor) -> float | None:
        return float(importance @ mistakes(scores)) if len(codes) else None

    scores = network.held_out - shift
    weights, share, labels_only_error, deviation = {NETWORK: 1.0}, 1.0, None, None
    if rivals and len(codes):
        stacked = torch.stack([rival.held_out for rival in rivals.values()], -1)
        inner = pool_evenly(stacked, codes)
        labels_only = stacked @ inner
        gains = mistakes(labels_only) - mistakes(scores)
        gain = float(importance @ gains)
        # One disagreement is added, so that a few labels never seem to leave no doubt.
        deviation = float((importance * (gains - gain)).square().sum() + len(codes) ** -2) ** 0.5
        share = _network_share(torch.stack([scores, labels_only], -1), codes, gain / deviation)
        weights = {NETWORK: share, **dict(zip(rivals, ((1 - share) * inner).tolist(), strict=True))}
        labels_only_error = error(labels_only)
        scores = labels_only.lerp(scores, share)
    sharpness = pool_evenly(scores[..., None], codes).clamp_min(_LEAST_SHARPNESS)

    models = {NETWORK: network.model, **{name: rival.model for name, rival in rivals.items()}}
    # The network stays at any weight: it is what finds the fragile examples.
    kept = {name: weight for name, weight in weights.items() if weight > 0 or name == NETWORK}
    blend = Blend(
        {name: models[name] for name in kept},
        weights=sharpness * torch.tensor(list(kept.values())),
        bias=(1 - sharpness * share) * shift,
    )
    errors = error(network.held_out - shift), labels_only_error, deviation
    evidence = Evidence(len(codes), *errors, share, class_mix.tolist())
    probabilities = (sharpness * scores + shift).softmax(1)
    return Outcome(blend.cpu().eval(), design, evidence, rows, probabilities, history)


def _network_share(scores: Tensor, codes: Tensor, lead: float) -> float:
    """The network's part of the blend, given its `lead` in error, in standard errors.

    Likelihood alone undersells it: a network that is right more often is also surer when wrong.
    """
    network, labels_only = pool_weights(scores, codes, torch.tensor(_EXPECTED)).tolist()
    share = network / max(network + labels_only, 1e-6)
    share += (1 - share) * min(0.85, max(0.0, lead / 1.5))
    return float(round(share)) if min(share, 1 - share) < _NEGLIGIBLE_SHARE else share
