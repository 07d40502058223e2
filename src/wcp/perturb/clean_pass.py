"""The unperturbed pass, and what a search may ask of it."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from wcp.perturb.call import Call
from wcp.perturb.spaces import (
    Perturbation,
    Radius,
    Relative,
    at_least_float32,
    joint_norm,
    resize_each,
    resize_jointly,
)


@dataclass
class CleanPass:
    """A model's clean output with its graph, and the sizes of the perturbations to find."""

    call: Call
    output: Tensor
    epsilon: Radius
    weight_epsilon: Radius
    dropped: list[str]
    drop_ratio: float
    keep_graph: bool
    # Whether the entropy's backward pass has already been made, for the loss's own sake.
    steered: bool

    @property
    def shifted(self) -> list[str]:
        """The weights that take an additive perturbation."""
        return list(self.call.weights.matrices) if self.weight_epsilon else []

    @cached_property
    def input_radius(self) -> Tensor | float:
        if isinstance(self.epsilon, Relative):
            return self.epsilon.share * self.call.input.spread()
        return self.epsilon

    @cached_property
    def weight_radius(self) -> Tensor | float:
        if isinstance(self.weight_epsilon, Relative) and self.shifted:
            return self.weight_epsilon.share * joint_norm(self.call.weights.matrices.values())
        return 0.0 if isinstance(self.weight_epsilon, Relative) else self.weight_epsilon

    def sized(self, direction: Perturbation) -> Perturbation:
        """`direction` at the stated radii: each example alone, all weights together."""
        inputs = direction.inputs
        if inputs is not None:
            inputs = resize_each(self.call.input.without_padding(inputs), self.input_radius)
        weights = {name: direction.weights[name] for name in self.shifted}
        return Perturbation(inputs, resize_jointly(weights, self.weight_radius))

    def noise(self) -> Perturbation:
        """A random additive direction."""
        inputs = _noise_like(self.call.input.clean) if self.epsilon else None
        matrices = self.call.weights.matrices
        return Perturbation(inputs, {name: _noise_like(matrices[name]) for name in self.shifted})

    @cached_property
    def gradient(self) -> Perturbation:
        """One power step that starts in output space, towards the decision boundary.

        That is the entropy's gradient, JᵀH(−z). With no entropy to follow, it starts at random.
        """
        names = list(dict.fromkeys(self.shifted + self.dropped))
        if self.steered:
            leaves = self._sources(names, bool(self.epsilon))
            found = [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
            return _named(names, found)
        entropy = self.call.divergence.entropy(self.output)
        if entropy is None or not entropy.requires_grad:
            start = self.call.without_padding(torch.randn_like(self.output))
        else:
            (start,) = torch.autograd.grad(self.call.mean(entropy), self.output)
        return self._pull_back(start, names, bool(self.epsilon))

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


def _named(names: list[str], tensors: list[Tensor]) -> Perturbation:
    inputs = tensors[-1] if len(tensors) > len(names) else None
    return Perturbation(inputs, dict(zip(names, tensors, strict=False)))


def _noise_like(tensor: Tensor) -> Tensor:
    return torch.randn_like(at_least_float32(tensor))
