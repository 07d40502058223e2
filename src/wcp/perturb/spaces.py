"""The three spaces in which a model is perturbed, and how a step in each is sized."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction

import torch
from torch import Tensor

# Squares of a shorter vector's entries underflow, so its norm cannot be trusted.
_SHORTEST_NORM = 1e-15


@dataclass(frozen=True)
class Relative:
    """A radius given as a share of the data's spread, or of the weights' norm.

    With `harm`, it shrinks for any batch on which it would cause more KL divergence than that, as
    estimated from the clean pass. Deep models differ a thousandfold in what they can bear.
    """

    share: float | Tensor
    harm: float | Tensor | None = None

    def __bool__(self) -> bool:
        return isinstance(self.share, Tensor) or self.share != 0


Radius = float | Relative


@dataclass(frozen=True)
class Sizes:
    """How large each part of a perturbation may be. A size of 0 switches its part off."""

    epsilon: Radius = 0.0
    weight_epsilon: Radius = 0.0
    drop_ratio: float = 0.0
    # With this, a layer loses fewer connections where more would cause a greater divergence.
    drop_harm: Tensor | None = None


def check_radius(name: str, radius: Radius) -> Radius:
    size = radius.share if isinstance(radius, Relative) else radius
    if not 0 <= size < math.inf:
        raise ValueError(f"{name} must be zero or positive, and finite; got {radius}.")
    if isinstance(radius, Relative) and radius.harm is not None and not radius.harm > 0:
        raise ValueError(f"The harm of {name} must be positive; got {radius.harm}.")
    return radius


@dataclass
class Perturbation:
    """A change to one call of a model: `x + inputs`, and `keep ∘ (θ + weights)` by name."""

    inputs: Tensor | None = None
    weights: dict[str, Tensor] = field(default_factory=dict)
    keep: dict[str, Tensor] = field(default_factory=dict)

    def scaled(self, factor: Tensor | float) -> "Perturbation":
        """The additive part, times `factor`."""
        inputs = None if self.inputs is None else self.inputs * factor
        return Perturbation(inputs, {name: step * factor for name, step in self.weights.items()})


def at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def rows(tensor: Tensor) -> Tensor:
    """One flat row per example."""
    return at_least_float32(tensor).reshape(len(tensor), -1)


def resize_each(direction: Tensor, radius: Tensor | float) -> Tensor:
    """`direction` with each example's L2 norm set to `radius`. Zero stays zero."""
    flat = rows(direction)
    # A confident example's gradient is so small that its square underflows.
    flat = flat / flat.abs().amax(1, keepdim=True).clamp_min(torch.finfo(flat.dtype).tiny)
    length = flat.norm(dim=1, keepdim=True).clamp_min(_SHORTEST_NORM)
    return (flat * (radius / length)).view(direction.shape)


def joint_norm(tensors: Iterable[Tensor]) -> Tensor:
    return torch.stack([at_least_float32(tensor).norm() for tensor in tensors]).norm()


def resize_jointly(direction: dict[str, Tensor], radius: Tensor | float) -> dict[str, Tensor]:
    """`direction` with the L2 norm of all its tensors together set to `radius`."""
    if not direction:
        return {}
    factor = radius / joint_norm(direction.values()).clamp_min(_SHORTEST_NORM)
    return {name: at_least_float32(part) * factor for name, part in direction.items()}


def dropped_count(ratio: float, size: int) -> int:
    """⌊σN⌋ for σ as it was typed: in floating point, 0.29 × 100 is just under 29."""
    return math.floor(Fraction(str(ratio)) * size)


def keep_mask(scores: Tensor, ratio: float, budget: Tensor | None = None) -> Tensor:
    """Ones, with zeros at exactly the ⌊σN⌋ highest scores, however many of them tie.

    With a `budget`, the zeros end where the sum of their scores would exceed it.
    """
    flat = scores.flatten()
    dropped = highest(flat, dropped_count(ratio, len(flat)))
    keep = torch.ones_like(flat)
    if budget is None:
        return keep.index_fill_(0, dropped, 0).view(scores.shape)
    worst_first, order = flat[dropped].sort(descending=True)
    spared = worst_first.clamp_min(0).cumsum(0) >= budget
    return keep.index_copy_(0, dropped[order], spared.to(keep.dtype)).view(scores.shape)


def highest(scores: Tensor, count: int) -> Tensor:
    """The places of the `count` highest scores along the last axis, in no order.

    They lie in the `count` groups with the highest maxima, and a maximum is far cheaper to find
    than a selection.
    """
    size = scores.shape[-1]
    members = math.isqrt(size // max(1, count))
    if members < 3:
        return scores.topk(count, sorted=False).indices
    groups = size // members
    maxima = scores[..., : members * groups].unflatten(-1, (members, groups)).amax(-2)
    best = maxima.topk(count, sorted=False).indices
    starts = torch.arange(0, members * groups, groups, device=scores.device)
    in_no_group = torch.arange(members * groups, size, device=scores.device)
    places = (starts[:, None] + best[..., None, :]).flatten(-2)
    places = torch.cat([places, in_no_group.expand(*scores.shape[:-1], -1)], -1)
    return places.gather(-1, scores.gather(-1, places).topk(count, sorted=False).indices)
