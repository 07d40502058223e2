"""The unperturbed pass, and what a search may ask of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from wcp.perturb.call import Call
from wcp.perturb.divergences import OverClasses
from wcp.perturb.spaces import (
    Perturbation,
    Relative,
    Sizes,
    at_least_float32,
    joint_norm,
    keep_mask,
    resize_each,
    resize_jointly,
    rows,
)


@dataclass
class CleanPass:
    """A model's clean output with its graph, and the sizes of the perturbations to find."""

    call: Call
    output: Tensor
    sizes: Sizes
    drop_layers: Sequence[str] | None
    keep_graph: bool
    # The clean terms' gradient at the output, if they hold the entropy: its backward pass has then
    # been made already, for the loss's own sake.
    entropy_slope: Tensor | None
    learning: bool  # whether a search may keep what it finds, which it may not under no_grad

    @property
    def shifted(self) -> list[str]:
        """The weights that take an additive perturbation."""
        return list(self.call.weights.matrices) if self.sizes.weight_epsilon else []

    @cached_property
    def dropped(self) -> list[str]:
        """The weights that lose connections."""
        return self.call.weights.select(self.drop_layers) if self.sizes.drop_ratio else []

    @cached_property
    def input_radius(self) -> Tensor | float:
        if not isinstance(self.sizes.epsilon, Relative):
            return self.sizes.epsilon

        def slope() -> Tensor:
            assert self.gradient.inputs is not None
            return rows(self.call.input.without_padding(self.gradient.inputs)).norm(dim=1).sum()

        return self._capped_by_harm(self.sizes.epsilon, self.call.input.spread(), slope)

    @cached_property
    def weight_radius(self) -> Tensor | float:
        if not isinstance(self.sizes.weight_epsilon, Relative):
            return self.sizes.weight_epsilon
        if not self.shifted:
            return 0.0
        norm = joint_norm(self.call.weights.matrices.values())
        return self._capped_by_harm(
            self.sizes.weight_epsilon, norm, lambda: joint_norm(self.gradient.weights.values())
        )

    def _capped_by_harm(
        self, radius: Relative, whole: Tensor, slope: Callable[[], Tensor]
    ) -> Tensor:
        """`radius` of `whole`, cut to where a step along the gradient would do its `harm`."""
        asked = radius.share * whole
        rise = self._rise_at(radius.harm)
        if rise is None:
            return asked
        return torch.minimum(asked, rise / slope().clamp_min(torch.finfo(rise.dtype).tiny))

    def _rise_at(self, harm: Tensor | float | None) -> Tensor | None:
        """The gᵀδ from which a step δ causes a divergence of `harm`; None if nothing bounds it.

        The gradient g is Jᵀc. By Cauchy–Schwarz, the divergence ½ δᵀJᵀHJδ is at least
        ½ (gᵀδ)² / cᵀH⁻¹c.
        """
        if harm is None or self._start_norm is None:
            return None
        return (2 * harm) ** 0.5 * self._start_norm

    @cached_property
    def _start_norm(self) -> Tensor | None:
        """√(cᵀH⁻¹c)."""
        variances = self.call.divergence.variances(self.output.detach())
        if variances is None:
            return None
        hessian = (variances * self._prediction_weight).clamp_min(torch.finfo(variances.dtype).tiny)
        return (self._start / hessian * self._start).sum().sqrt()

    def masks(self, scores: dict[str, Tensor]) -> dict[str, Tensor]:
        """Masks that drop the highest `scores`. Under a harm, these must be shares of gᵀδ."""
        rise = self._rise_at(self.sizes.drop_harm)
        budget = None if rise is None else rise / len(scores)
        ratio = self.sizes.drop_ratio
        return {name: keep_mask(score, ratio, budget) for name, score in scores.items()}

    def measured(self, worst: Perturbation) -> dict[str, Tensor | float]:
        """The sizes that `worst` has come to, under the names of the loss's arguments."""
        drop_ratio: Tensor | float = 0.0
        if worst.keep:
            kept = sum(mask.sum() for mask in worst.keep.values())
            drop_ratio = 1 - kept / sum(mask.numel() for mask in worst.keep.values())
        return {
            "epsilon": self.input_radius if self.sizes.epsilon else 0.0,
            "weight_epsilon": self.weight_radius,
            "drop_ratio": drop_ratio,
        }

    def towards_boundary(self, direction: Perturbation) -> Perturbation:
        """`direction` or its opposite, whichever raises the entropy.

        Each example's input is turned on its own, and the weights are turned together.
        """
        if not isinstance(self.call.divergence, OverClasses):
            return direction
        inputs = direction.inputs
        if inputs is not None:
            assert self.gradient.inputs is not None
            rise = (rows(inputs) * rows(self.gradient.inputs)).sum(1, keepdim=True)
            inputs = (rows(inputs) * _sign(rise)).view(inputs.shape)
        weights = direction.weights
        if weights:
            rises = [(step * self.gradient.weights[name]).sum() for name, step in weights.items()]
            sign = _sign(torch.stack(rises).sum())
            weights = {name: sign * step for name, step in weights.items()}
        return Perturbation(inputs, weights)

    def sized(self, direction: Perturbation) -> Perturbation:
        """`direction` at the stated radii: each example alone, all weights together."""
        inputs = direction.inputs
        if inputs is not None:
            inputs = resize_each(self.call.input.without_padding(inputs), self.input_radius)
        weights = {name: direction.weights[name] for name in self.shifted}
        return Perturbation(inputs, resize_jointly(weights, self.weight_radius))

    def noise(self) -> Perturbation:
        """A random additive direction."""
        inputs = _noise_like(self.call.input.clean) if self.sizes.epsilon else None
        matrices = self.call.weights.matrices
        return Perturbation(inputs, {name: _noise_like(matrices[name]) for name in self.shifted})

    @cached_property
    def gradient(self) -> Perturbation:
        """One power step that starts in output space, towards the decision boundary.

        That is the entropy's gradient, JᵀH(−z). With no entropy to follow, it starts at random.
        """
        names = list(dict.fromkeys(self.shifted + self.dropped))
        if self.entropy_slope is None:
            return self._pull_back(self._start, names, bool(self.sizes.epsilon))
        leaves = self._sources(names, bool(self.sizes.epsilon))
        found = [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
        return _named(names, found)

    @cached_property
    def _start(self) -> Tensor:
        if self.entropy_slope is not None:
            return self.entropy_slope
        entropy = self.call.divergence.entropy(self.output)
        if entropy is None or not entropy.requires_grad:
            return self.call.without_padding(torch.randn_like(self.output))
        return torch.autograd.grad(self.call.mean(entropy), self.output)[0]

    def curvature(self, vector: Perturbation) -> Perturbation:
        """The Hessian of the mean divergence, JᵀHJ, times `vector`: one pass each way.

        Only J × `vector` is a finite difference. It is taken in full precision, with the clean
        pass's dropout masks, and with a step sized to the numbers that it is added to.
        """
        step = self._difference_step(vector)
        reference = self._reference
        with (
            torch.no_grad(),
            self.call.run(vector.scaled(step), same_dropout=True, precise=True) as moved,
        ):
            change = ((moved - reference) / step).nan_to_num()  # a class ruled out with -inf
            weight = self._prediction_weight
            cotangent = self.call.divergence.curvature(reference, change) * weight
        return self._pull_back(cotangent, list(vector.weights), vector.inputs is not None)

    @cached_property
    def _reference(self) -> Tensor:
        if not self.call.low_precision and self.call.device.type == "cpu":
            return self.output.detach()
        with torch.no_grad(), self.call.run(Perturbation(), same_dropout=True, precise=True) as out:
            return out

    @cached_property
    def _prediction_weight(self) -> Tensor:
        """Each prediction's weight in the mean divergence, laid out like the output."""
        output = self.output.detach()
        counted = self.call.without_padding(torch.ones_like(self.call.divergence(output, output)))
        weight = counted / counted.sum().clamp_min(1)
        return weight if weight.ndim == output.ndim else weight.unsqueeze(-1)

    def _difference_step(self, vector: Perturbation) -> Tensor:
        pairs = []
        if vector.inputs is not None:
            pairs.append(([vector.inputs], [self.call.input.clean]))
        if vector.weights:
            matrices = [self.call.weights.matrices[name] for name in vector.weights]
            pairs.append((list(vector.weights.values()), matrices))
        shares = []
        for moves, values in pairs:
            norm = joint_norm(values)
            shares.append(joint_norm(moves) / torch.where(norm > 0, norm, 1))
        # The root of the precision balances rounding against the model's own curvature.
        return torch.finfo(self.output.dtype).eps ** 0.5 / torch.stack(shares).max().clamp_min(
            1e-20
        )

    def _sources(self, names: list[str], at_input: bool) -> list[Tensor]:
        leaves = [self.call.weights.leaves[name] for name in names]
        offset = self.call.input.offset
        return [*leaves, offset] if at_input and offset is not None else leaves

    def _pull_back(self, cotangent: Tensor, names: list[str], at_input: bool) -> Perturbation:
        sources = self._sources(names, at_input)
        return _named(names, self.call.pull_back(self.output, cotangent, sources, self.keep_graph))


def _sign(values: Tensor) -> Tensor:
    """Give ±1 and never 0, which would erase a step."""
    return torch.ones_like(values).copysign(values)


def _named(names: list[str], tensors: list[Tensor]) -> Perturbation:
    inputs = tensors[-1] if len(tensors) > len(names) else None
    return Perturbation(inputs, dict(zip(names, tensors, strict=False)))


def _noise_like(tensor: Tensor) -> Tensor:
    return torch.randn_like(at_least_float32(tensor))
