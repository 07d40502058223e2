"""How much to trust each expert, judged on labels that it never saw."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from torch import Tensor, nn

from wcp.fitting.evidence import Evidence
from wcp.models.blend import NETWORK, Blend

# Before any evidence: the weights of the network and of the labels-only model.
_EXPECTED = (0.7, 0.3)
_NEGLIGIBLE_SHARE = 0.05


class Expert(NamedTuple):
    model: nn.Module
    held_out: Tensor  # its scores for the held-out labels, from when it had not seen them


@dataclass
class Outcome:
    blend: Blend
    evidence: Evidence
    held_out_rows: Tensor
    held_out_probabilities: Tensor
    history: list[dict[str, float]]


def pool_weights(scores: Tensor, codes: Tensor, expected: Tensor, doubt: float = 0.4) -> Tensor:
    """Weights w ≥ 0 under which softmax(`scores` · w) best predicts `codes`.

    `scores` is [label, class, expert]. A Gaussian prior of width `doubt` around `expected`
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
        cost = misfit + ((weights - expected) / doubt).square().sum() / 2
        return cost.item(), torch.autograd.grad(cost, weights)[0].numpy()

    with torch.enable_grad():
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
    history: list[dict[str, float]],
) -> Outcome:
    """Blend the network with its labels-only `rivals`, as the held-out `codes` support.

    The network was trained for the pool's `class_mix`, and the rivals on the labels' `given_mix`.
    Held-out labels come in the latter, so that is where the weights are fitted.
    """
    shift = (class_mix / given_mix).log()
    scores = [network.held_out - shift]
    inner, expected = torch.empty(0), torch.ones(1)
    if rivals:
        stacked = torch.stack([rival.held_out for rival in rivals.values()], -1)
        inner = pool_evenly(stacked, codes)
        scores.append(stacked @ inner)
        expected = torch.tensor(_EXPECTED)
    outer = pool_weights(torch.stack(scores, -1), codes, expected)
    # With no signal at all both weights vanish, and there would be nothing left to rank by.
    outer = outer if outer.sum() > 0.05 else 0.05 * expected
    outer = outer * (outer >= _NEGLIGIBLE_SHARE * outer.sum())

    weights = dict(zip([NETWORK, *rivals], torch.cat([outer[:1], outer[-1] * inner]), strict=True))
    models = {NETWORK: network.model, **{name: rival.model for name, rival in rivals.items()}}
    # The network stays at any weight: it is what finds the fragile examples.
    kept = [name for name, weight in weights.items() if weight > 0 or name == NETWORK]
    blend = Blend(
        {name: models[name] for name in kept},
        weights=torch.stack([weights[name] for name in kept]),
        bias=(1 - outer[0]) * shift,
    )

    importance = shift.exp()[codes] / shift.exp()[codes].sum()
    wrong = [((part + shift).argmax(1) != codes).float() for part in scores]
    errors: list[float | None] = [
        float(importance @ part) if len(codes) else None for part in wrong
    ]
    deviation = None
    if rivals and len(codes):
        gains = wrong[1] - wrong[0]
        # One disagreement is added, so that a few labels never seem to leave no doubt.
        variance = (importance * (gains - importance @ gains)).square().sum() + len(codes) ** -2
        deviation = float(variance.sqrt())
    share = float(outer[0] / outer.sum())
    evidence = Evidence(
        len(codes), errors[0], errors[1] if rivals else None, deviation, share, class_mix.tolist()
    )
    probabilities = (torch.stack(scores, -1) @ outer + shift).softmax(1)
    return Outcome(blend.cpu().eval(), evidence, rows, probabilities, history)
