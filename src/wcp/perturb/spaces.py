"""The three spaces in which a model is perturbed, and how a step in each is sized."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction

import torch
from torch import Tensor

from wcp.common import InputError

# Squares of a shorter vector's entries underflow, so its norm cannot be trusted.
_MIN_NORM = 1e-15
# With smaller groups, `top_indices` would save less than its extra steps cost.
_MIN_GROUP_SIZE = 3


@dataclass(frozen=True)
class Relative:
    """A radius that is given as a share of the data's spread, or of the weights' norm.

    The spread is the examples' mean distance from the centre of their batch. For a text, it is
    that of the tokens' embeddings. The norm is that of all trainable weight matrices together.

    Parameters
    ----------
    share : float or Tensor of shape ()
        The radius, divided by the spread or the norm.
    harm : float or Tensor of shape (), optional
        A limit on the KL divergence, in nats. The radius shrinks for any batch on which it would
        cause more, as estimated from the clean pass. Deep models differ a thousandfold in what
        they can bear. Regression ignores it.

    Examples
    --------
    Both points lie at a distance of 2 from their centre, so the radius is 0.2.

    >>> import torch
    >>> import wcp
    >>> x = torch.tensor([[-2.0, 0.0], [2.0, 0.0]])
    >>> loss = wcp.VATLoss(epsilon=wcp.Relative(0.1))
    >>> loss.perturbation(torch.nn.Linear(2, 3), x).inputs.norm(dim=1)
    tensor([0.2000, 0.2000])
    """

    share: float | Tensor
    harm: float | Tensor | None = None

    def __bool__(self) -> bool:
        # Reading a tensor's value would wait for the device, so any tensor counts as nonzero.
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


def check_radius(name: str, radius: Radius) -> None:
    """Raise `InputError` if the argument called `name` is no valid radius."""
    size = radius.share if isinstance(radius, Relative) else radius
    if not 0 <= size < math.inf:
        raise InputError(f"{name} must be zero or positive, and finite; got {radius}.")
    if isinstance(radius, Relative) and radius.harm is not None and not radius.harm > 0:
        raise InputError(f"The harm of {name} must be positive; got {radius.harm}.")


@dataclass
class Perturbation:
    """A change to one call of a model, which then sees `x + inputs` and `keep * (θ + weights)`.

    Parameters
    ----------
    inputs : Tensor of shape (batch, ...), optional
        The step that is added to the input, or to the embeddings of its tokens.
    weights : dict of str to Tensor, optional
        The steps that are added to weight matrices, by the parameter's name.
    keep : dict of str to Tensor, optional
        The DropConnect masks, by the parameter's name. A dropped connection is 0, and any other 1.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> loss = wcp.WCPLoss(epsilon=0.5, drop_ratio=0.25)
    >>> worst = loss.perturbation(torch.nn.Linear(8, 3), torch.randn(16, 8))
    >>> worst.inputs.shape
    torch.Size([16, 8])
    >>> int((worst.keep["weight"] == 0).sum())
    6
    """

    inputs: Tensor | None = None
    weights: dict[str, Tensor] = field(default_factory=dict)
    keep: dict[str, Tensor] = field(default_factory=dict)

    def scaled(self, factor: Tensor | float) -> "Perturbation":
        """Multiply the additive parts by a factor.

        Parameters
        ----------
        factor : float or Tensor of shape ()
            The factor, which may be negative.

        Returns
        -------
        Perturbation
            A new one, without masks.
        """
        inputs = None if self.inputs is None else self.inputs * factor
        weights = {name: step * factor for name, step in self.weights.items()}
        return Perturbation(inputs=inputs, weights=weights)


def at_least_float32(tensor: Tensor) -> Tensor:
    """Convert `tensor` to float32, unless it is more precise already."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def flatten_examples(tensor: Tensor) -> Tensor:
    """Reshape a batch to (batch, values), in float32 at least."""
    return at_least_float32(tensor).reshape(len(tensor), -1)


def resize_each(direction: Tensor, radius: Tensor | float) -> Tensor:
    """Set the L2 norm of each example in `direction` to `radius`. Zero stays zero."""
    flat = flatten_examples(direction)
    # A confident example's gradient is so small that its square underflows.
    largest = flat.abs().amax(dim=1, keepdim=True)
    flat = flat / largest.clamp_min(torch.finfo(flat.dtype).tiny)
    length = flat.norm(dim=1, keepdim=True).clamp_min(_MIN_NORM)
    return (flat * (radius / length)).view(direction.shape)


def joint_norm(tensors: Iterable[Tensor]) -> Tensor:
    """Compute the L2 norm of all `tensors` together."""
    return torch.stack([at_least_float32(tensor).norm() for tensor in tensors]).norm()


def resize_jointly(direction: dict[str, Tensor], radius: Tensor | float) -> dict[str, Tensor]:
    """Set the L2 norm of all the tensors in `direction` together to `radius`."""
    if not direction:
        return {}
    factor = radius / joint_norm(direction.values()).clamp_min(_MIN_NORM)
    return {name: at_least_float32(part) * factor for name, part in direction.items()}


def dropped_count(ratio: float, size: int) -> int:
    """Compute ⌊σN⌋ for σ as it was typed. In floating point, 0.29 × 100 is just under 29."""
    return math.floor(Fraction(str(ratio)) * size)


def keep_mask(scores: Tensor, ratio: float, budget: Tensor | None = None) -> Tensor:
    """Make a mask of ones, with zeros at exactly the ⌊σN⌋ highest scores, even if some tie.

    With a `budget`, the zeros end where the sum of their scores would exceed it.
    """
    flat = scores.flatten()
    dropped = top_indices(flat, dropped_count(ratio, len(flat)))
    keep = torch.ones_like(flat)
    if budget is None:
        return keep.index_fill_(0, dropped, value=0).view(scores.shape)
    worst_first, order = flat[dropped].sort(descending=True)
    over_budget = worst_first.clamp_min(0).cumsum(dim=0) >= budget
    return keep.index_copy_(0, dropped[order], over_budget.to(keep.dtype)).view(scores.shape)


def top_indices(scores: Tensor, count: int) -> Tensor:
    """Find the indices of the `count` highest scores along the last axis, in no order.

    They lie in the `count` groups with the highest maxima, and a maximum is far cheaper to find
    than a selection.
    """
    size = scores.shape[-1]
    group_size = math.isqrt(size // max(1, count))
    if group_size < _MIN_GROUP_SIZE:
        return scores.topk(count, sorted=False).indices

    # Group g holds the indices g, g + groups, g + 2 × groups, and so on.
    groups = size // group_size
    grouped = group_size * groups
    maxima = scores[..., :grouped].unflatten(-1, (group_size, groups)).amax(dim=-2)
    best_groups = maxima.topk(count, sorted=False).indices

    offsets = torch.arange(0, grouped, groups, device=scores.device)
    in_no_group = torch.arange(grouped, size, device=scores.device)
    in_best_groups = (offsets[:, None] + best_groups[..., None, :]).flatten(start_dim=-2)
    candidates = torch.cat([in_best_groups, in_no_group.expand(*scores.shape[:-1], -1)], dim=-1)
    best_candidates = scores.gather(-1, candidates).topk(count, sorted=False).indices
    return candidates.gather(-1, best_candidates)
