"""The unperturbed pass, and what a search may ask of it.

J is the Jacobian of the output in the inputs and weights, and H is the divergence's Hessian in
the output. The search starts from a cotangent c at the output, and g = Jᵀc is its gradient.
"""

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
    flatten_examples,
    joint_norm,
    keep_mask,
    resize_each,
    resize_jointly,
)


@dataclass
class CleanPass:
    """A model's clean output with its graph, and the sizes of the perturbations to find.

    A search takes a direction from `noise`, `gradient` or `curvature`, and returns it `sized`.

    Attributes
    ----------
    call : Call
        The model and the batch.
    output : Tensor
        The clean output.
    sizes : Sizes
        How large each part of the perturbation may be.
    drop_layers : sequence of str or None
        As in `WCPLoss`.
    keep_graph : bool
        Whether the graph must outlast a backward pass, for a later one.
    entropy_cotangent : Tensor or None
        The clean terms' gradient at the output, if they hold the entropy. The backward pass has
        then been made already, for the loss's own sake.
    updates_state : bool
        Whether a search may remember what it finds, which it may not under `no_grad`.
    """

    call: Call
    output: Tensor
    sizes: Sizes
    drop_layers: Sequence[str] | None
    keep_graph: bool
    entropy_cotangent: Tensor | None
    updates_state: bool

    @property
    def shifted(self) -> list[str]:
        """The names of the weights that take an additive perturbation."""
        return list(self.call.weights.matrices) if self.sizes.weight_epsilon else []

    @cached_property
    def dropped(self) -> list[str]:
        """The names of the weights that lose connections."""
        return self.call.weights.select(self.drop_layers) if self.sizes.drop_ratio else []

    # Directions

    def noise(self) -> Perturbation:
        """Draw a random additive direction."""
        inputs = _noise_like(self.call.input.clean) if self.sizes.epsilon else None
        matrices = self.call.weights.matrices
        weights = {name: _noise_like(matrices[name]) for name in self.shifted}
        return Perturbation(inputs=inputs, weights=weights)

    @cached_property
    def gradient(self) -> Perturbation:
        """One power step that starts in output space, towards the decision boundary.

        That is the entropy's gradient, JᵀH(−z) for logits z. With no entropy to follow, it
        starts at random.
        """
        names = list(dict.fromkeys(self.shifted + self.dropped))
        at_input = bool(self.sizes.epsilon)
        if self.entropy_cotangent is None:
            return self._vjp(self._cotangent, names, at_input)
        leaves = self._leaves(names, at_input)
        gradients = [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
        return as_perturbation(names, gradients)

    @cached_property
    def _cotangent(self) -> Tensor:
        """The c from which `gradient` starts."""
        if self.entropy_cotangent is not None:
            return self.entropy_cotangent
        entropy = self.call.divergence.entropy(self.output)
        if entropy is None or not entropy.requires_grad:
            return self.call.without_padding(torch.randn_like(self.output))
        (cotangent,) = torch.autograd.grad(self.call.mean(entropy), self.output)
        return cotangent

    def curvature(self, vector: Perturbation) -> Perturbation:
        """Multiply `vector` by the Hessian of the mean divergence, JᵀHJ, in one pass each way.

        Only J × `vector` is a finite difference. It is taken in full precision, with the clean
        pass's dropout masks, and with a step sized to the numbers that it is added to.
        """
        step = self._difference_step(vector)
        clean = self._precise_output
        with (
            torch.no_grad(),
            self.call.run(vector.scaled(step), same_dropout=True, precise=True) as perturbed,
        ):
            # A class that is ruled out with -inf gives NaN.
            change = ((perturbed - clean) / step).nan_to_num()
            weights = self._prediction_weights
            cotangent = self.call.divergence.curvature(clean, change) * weights
        return self._vjp(cotangent, list(vector.weights), at_input=vector.inputs is not None)

    @cached_property
    def _precise_output(self) -> Tensor:
        """The clean output in full precision, which may take another pass."""
        if not self.call.low_precision and self.call.device.type == "cpu":
            return self.output.detach()
        with (
            torch.no_grad(),
            self.call.run(Perturbation(), same_dropout=True, precise=True) as output,
        ):
            return output

    @cached_property
    def _prediction_weights(self) -> Tensor:
        """Each prediction's weight in the mean divergence, laid out like the output."""
        output = self.output.detach()
        counted = self.call.without_padding(torch.ones_like(self.call.divergence(output, output)))
        weights = counted / counted.sum().clamp_min(1)
        return weights if weights.ndim == output.ndim else weights.unsqueeze(-1)

    def _difference_step(self, vector: Perturbation) -> Tensor:
        """Choose the factor on `vector` for a finite difference."""
        relative_norms = []
        if vector.inputs is not None:
            relative_norms.append(_relative_norm([vector.inputs], [self.call.input.clean]))
        if vector.weights:
            matrices = [self.call.weights.matrices[name] for name in vector.weights]
            relative_norms.append(_relative_norm(list(vector.weights.values()), matrices))
        largest = torch.stack(relative_norms).max().clamp_min(1e-20)
        # The root of the precision balances rounding against the model's own curvature.
        return torch.finfo(self.output.dtype).eps ** 0.5 / largest

    def _leaves(self, names: list[str], at_input: bool) -> list[Tensor]:
        leaves = [self.call.weights.leaves[name] for name in names]
        if at_input and self.call.input.offset is not None:
            leaves.append(self.call.input.offset)
        return leaves

    def _vjp(self, cotangent: Tensor, names: list[str], at_input: bool) -> Perturbation:
        leaves = self._leaves(names, at_input)
        gradients = self.call.vjp(self.output, cotangent, leaves, keep_graph=self.keep_graph)
        return as_perturbation(names, gradients)

    def towards_boundary(self, direction: Perturbation) -> Perturbation:
        """Give `direction` or its opposite, whichever raises the entropy.

        Each example's input is turned on its own, and the weights are turned together.
        """
        if not isinstance(self.call.divergence, OverClasses):
            return direction
        inputs = direction.inputs
        if inputs is not None:
            assert self.gradient.inputs is not None
            products = flatten_examples(inputs) * flatten_examples(self.gradient.inputs)
            signs = _sign(products.sum(dim=1, keepdim=True))
            inputs = (flatten_examples(inputs) * signs).view(inputs.shape)
        weights = direction.weights
        if weights:
            slopes = [(step * self.gradient.weights[name]).sum() for name, step in weights.items()]
            sign = _sign(torch.stack(slopes).sum())
            weights = {name: sign * step for name, step in weights.items()}
        return Perturbation(inputs=inputs, weights=weights)

    # Sizes

    def sized(self, direction: Perturbation) -> Perturbation:
        """Scale `direction` to the radii: each example alone, and all weights together."""
        inputs = direction.inputs
        if inputs is not None:
            inputs = resize_each(self.call.input.without_padding(inputs), self.input_radius)
        weights = {name: direction.weights[name] for name in self.shifted}
        return Perturbation(inputs=inputs, weights=resize_jointly(weights, self.weight_radius))

    def masks(self, scores: dict[str, Tensor]) -> dict[str, Tensor]:
        """Make masks that drop the highest `scores`. Under a harm, those must be parts of gᵀδ."""
        limit = self._first_order_limit(self.sizes.drop_harm)
        budget = None if limit is None else limit / len(scores)
        ratio = self.sizes.drop_ratio
        return {name: keep_mask(score, ratio, budget) for name, score in scores.items()}

    def size_metrics(self, worst: Perturbation) -> dict[str, Tensor | float]:
        """Give the sizes that `worst` has come to, under the names of the loss's arguments."""
        drop_ratio: Tensor | float = 0.0
        if worst.keep:
            kept = sum(mask.sum() for mask in worst.keep.values())
            connections = sum(mask.numel() for mask in worst.keep.values())
            drop_ratio = 1 - kept / connections
        return {
            "epsilon": self.input_radius if self.sizes.epsilon else 0.0,
            "weight_epsilon": self.weight_radius,
            "drop_ratio": drop_ratio,
        }

    @cached_property
    def input_radius(self) -> Tensor | float:
        """The L2 length of each example's step."""
        radius = self.sizes.epsilon
        if not isinstance(radius, Relative):
            return radius
        return self._capped_by_harm(radius, self.call.input.spread(), self._input_slope)

    @cached_property
    def weight_radius(self) -> Tensor | float:
        """The L2 length of all the weights' steps together."""
        radius = self.sizes.weight_epsilon
        if not isinstance(radius, Relative):
            return radius
        if not self.shifted:
            return 0.0
        norm = joint_norm(self.call.weights.matrices.values())
        return self._capped_by_harm(radius, norm, self._weight_slope)

    def _input_slope(self) -> Tensor:
        """Compute gᵀδ for a step of length 1 in each example, along the gradient."""
        assert self.gradient.inputs is not None
        gradient = self.call.input.without_padding(self.gradient.inputs)
        return flatten_examples(gradient).norm(dim=1).sum()

    def _weight_slope(self) -> Tensor:
        """Compute gᵀδ for a step of length 1 in the weights, along the gradient."""
        return joint_norm(self.gradient.weights.values())

    def _capped_by_harm(
        self, radius: Relative, scale: Tensor, slope: Callable[[], Tensor]
    ) -> Tensor:
        """Take `radius` of `scale`, cut to where a step along the gradient would do its harm.

        The `slope` is a function because it may cost a backward pass, which only a harm needs.
        """
        uncapped = radius.share * scale
        limit = self._first_order_limit(radius.harm)
        if limit is None:
            return uncapped
        cap = limit / slope().clamp_min(torch.finfo(limit.dtype).tiny)
        return torch.minimum(uncapped, cap)

    def _first_order_limit(self, harm: Tensor | float | None) -> Tensor | None:
        """Give the gᵀδ from which a step δ causes a divergence of `harm`, or None if none does.

        By Cauchy–Schwarz, the divergence ½ δᵀJᵀHJδ is at least ½ (gᵀδ)² / cᵀH⁻¹c.
        """
        if harm is None or self._cotangent_norm is None:
            return None
        return (2 * harm) ** 0.5 * self._cotangent_norm

    @cached_property
    def _cotangent_norm(self) -> Tensor | None:
        """The norm √(cᵀH⁻¹c), or None if the divergence is not in nats."""
        variances = self.call.divergence.variances(self.output.detach())
        if variances is None:
            return None
        tiny = torch.finfo(variances.dtype).tiny
        hessian = (variances * self._prediction_weights).clamp_min(tiny)
        return (self._cotangent / hessian * self._cotangent).sum().sqrt()


def as_perturbation(names: list[str], tensors: list[Tensor]) -> Perturbation:
    """Give the first `tensors` to the weights in `names`. One more, if any, is the input's."""
    inputs = tensors[-1] if len(tensors) > len(names) else None
    return Perturbation(inputs=inputs, weights=dict(zip(names, tensors, strict=False)))


def _sign(values: Tensor) -> Tensor:
    """Give ±1 and never 0, which would erase a step."""
    return torch.ones_like(values).copysign(values)


def _noise_like(tensor: Tensor) -> Tensor:
    return torch.randn_like(at_least_float32(tensor))


def _relative_norm(steps: list[Tensor], values: list[Tensor]) -> Tensor:
    """Divide the norm of `steps` by that of `values`, unless those are all zero."""
    norm = joint_norm(values)
    return joint_norm(steps) / torch.where(norm > 0, norm, 1)
