"""One model bound to one batch: run it clean or perturbed, and collect the gradients aside."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from wcp.perturb import kernels
from wcp.perturb.arguments import Arguments, Path
from wcp.perturb.backends import RandomState, full_precision, without_cudnn
from wcp.perturb.batch_norm import Renormaliser, renormalisable
from wcp.perturb.divergences import Divergence
from wcp.perturb.inputs import Input
from wcp.perturb.outputs import Output, logits_in
from wcp.perturb.spaces import Perturbation, at_least_float32
from wcp.perturb.thread_local import in_this_thread, thread_local
from wcp.perturb.weights import Weights, upcast_half

# In float16 the output's gradient is scaled to this L1 norm: far from underflow, and still
# leaving the layers below a factor of 256 before they overflow.
_FLOAT16_GRADIENT_NORM = 256.0


class _Substitute(NamedTuple):
    """One of the caller's tensors, and the detached `leaf` that collects its gradient."""

    original: Tensor
    leaf: Tensor


class Call:
    """The passes of a model over one batch, which leave no trace on either.

    Every backward pass happens at once and on detached substitutes. `hand_on` then gives their
    summed gradient to the caller's own `backward()`. The first pass must be the clean one.

    Parameters
    ----------
    model : torch.nn.Module
        The model, without wrappers.
    arguments : Arguments
        The batch.
    divergence : Divergence
        It lays the outputs out, and compares them.
    input : str or None
        As in `WCPLoss`.
    output : str, int, callable or None
        As in `WCPLoss`.
    perturbs_input : bool
        Whether any pass will add a step to the input.
    replays_dropout : bool
        Whether any pass will repeat the first one's random draws.
    renormalises : bool
        Whether BatchNorm layers are renormalised, as `batch_norm.py` explains.

    Attributes
    ----------
    weights : Weights
        The model's tensors.
    input : Input
        The tensor of the batch that is perturbed.
    clean_output : Tensor
        The output of the first pass, detached.
    low_precision : bool
        Whether the model computes in half precision.
    """

    def __init__(
        self,
        model: nn.Module,
        arguments: Arguments,
        divergence: Divergence,
        *,
        input: str | None,
        output: Output,
        perturbs_input: bool,
        replays_dropout: bool,
        renormalises: bool,
    ) -> None:
        self.model = model
        self.divergence = divergence
        self._arguments = arguments
        self._output = output
        self._perturbs_input = perturbs_input

        tensors = arguments.tensors()
        self.weights = Weights(model)
        if self.weights.has_lazy_layers:
            self._initialise_lazy_layers(tensors)
            self.weights = Weights(model)
        self._substitutes = [
            _Substitute(original=self.weights.parameters[name], leaf=leaf)
            for name, leaf in self.weights.leaves.items()
        ]
        self._tensors = {path: self._substitute(tensor) for path, tensor in tensors.items()}
        self.input = Input(self._tensors, input)
        self.device = self.input.given.device
        self._random_state = RandomState(self.device) if replays_dropout else None

        modules = self.weights.modules
        self._embeddings = [module for module in modules if isinstance(module, nn.Embedding)]
        self._renormalisers = [
            Renormaliser(module) for module in modules if renormalises and renormalisable(module)
        ]

        self.clean_output = torch.empty(0)
        self._predicts_per_token = False
        self.low_precision = torch.is_autocast_enabled(self.device.type)
        autocast_dtype = torch.get_autocast_dtype(self.device.type) if self.low_precision else None
        self._float16 = autocast_dtype == torch.float16
        self._choose_kernels()

    def _choose_kernels(self) -> None:
        largest = max((matrix.numel() for matrix in self.weights.matrices.values()), default=0)
        worthwhile = self.device.type == "cpu" and largest >= kernels.LARGE_MATRIX
        self._uses_onednn = worthwhile and kernels.onednn_products_are_exact()
        self._searches_in_bfloat16 = (
            worthwhile and kernels.cpu_has_bfloat16() and not self.low_precision
        )
        self._channels_last_blocks = (
            list(kernels.stock_convolution_blocks(self.model)) if worthwhile else []
        )

    def _initialise_lazy_layers(self, tensors: dict[Path, Tensor]) -> None:
        was_training = [module.training for module in self.weights.modules]
        try:
            self.model.eval()  # This spares BatchNorm's running statistics.
            with torch.no_grad():
                copies = {path: tensor.clone() for path, tensor in tensors.items()}
                self._arguments.pass_to(self.model, copies)
        finally:
            for module, training in zip(self.weights.modules, was_training, strict=True):
                module.training = training

    def _substitute(self, tensor: Tensor) -> Tensor:
        """Give the tensor that the model gets in place of an argument."""
        if not tensor.requires_grad:
            return tensor.clone()  # The model may write to its arguments.
        leaf = tensor.detach().requires_grad_()
        self._substitutes.append(_Substitute(original=tensor, leaf=leaf))
        return leaf

    @property
    def renormalised(self) -> bool:
        """Whether the model has a BatchNorm layer that this call renormalises."""
        return bool(self._renormalisers)

    # Forward passes

    @contextmanager
    def run(
        self, perturbation: Perturbation, *, same_dropout: bool = False, precise: bool = False
    ) -> Iterator[Tensor]:
        """Yield the output under `perturbation`, which must be differentiated inside the block.

        `same_dropout` repeats the first pass's random draws. `precise` rules out half precision.
        """
        with ExitStack() as cleanup:
            cleanup.enter_context(in_this_thread(self.weights.modules))
            cleanup.enter_context(self.weights.substituted(perturbation, precise=precise))
            cleanup.enter_context(thread_local(self._hook_registries()))
            perturbs_weights = bool(perturbation.weights or perturbation.keep)
            for renormaliser in self._renormalisers:
                renormaliser.hook(perturbs_weights)
            if self._uses_onednn:
                cleanup.enter_context(kernels.onednn_products)
            if self._channels_last_blocks:
                cleanup.enter_context(kernels.in_channels_last(self._channels_last_blocks))
            if precise:
                cleanup.enter_context(full_precision(self.device))
            if same_dropout:
                assert self._random_state is not None
                cleanup.enter_context(self._random_state.replayed())
            if any(map(_is_rnn_in_eval_mode, self.weights.modules)):
                cleanup.enter_context(without_cudnn())
            tensors = self._perturbed_tensors(perturbation.inputs, precise)
            yield self._read_output(self._arguments.pass_to(self.model, tensors))

    def _hook_registries(self) -> Iterator[tuple[nn.Module, str]]:
        """Name the registries to which a pass adds its hooks."""
        for embedding in self._embeddings:
            yield embedding, "_forward_hooks"
        for renormaliser in self._renormalisers:
            yield renormaliser.layer, "_forward_pre_hooks"

    def _perturbed_tensors(self, step: Tensor | None, precise: bool) -> dict[Path, Tensor]:
        tensors = dict(self._tensors)
        if precise:
            tensors = {path: upcast_half(tensor) for path, tensor in tensors.items()}
        path = self.input.path
        if self._perturbs_input:
            tensors[path] = self.input.perturbed(self._embeddings, tensors[path], step)
        else:
            tensors[path] = tensors[path].clone()
        return tensors

    def _read_output(self, result: Any) -> Tensor:
        """Take the output from the model's `result`, and note what it shows about the model."""
        if self._perturbs_input and self.input.offset is None:
            raise TypeError(
                f"The input is {self.input.given.dtype}, and no nn.Embedding looks it up as it "
                "is. Pass floats or embeddings, or leave the input alone with epsilon=0."
            )
        output = logits_in(result, self._output)
        self._float16 |= output.dtype == torch.float16
        self.low_precision |= output.dtype.itemsize < torch.float32.itemsize
        output = self.divergence.arrange(at_least_float32(output), self.input.given.shape)

        is_first_pass = self.clean_output.numel() == 0
        if is_first_pass:
            self.clean_output = output.detach()
            for renormaliser in self._renormalisers:
                renormaliser.keep_as_clean()
        mask = self.input.token_mask
        self._predicts_per_token = (
            mask is not None and output.ndim > 2 and output.shape[:2] == mask.shape
        )
        return output

    # Values for each prediction

    def divergence_at(self, output: Tensor) -> Tensor:
        """Measure how far each prediction in `output` has moved from the clean pass's."""
        return self.divergence(self.clean_output, output)

    def without_padding(self, values: Tensor) -> Tensor:
        """Zero `values`, which are laid out like the output, for the predictions at padding."""
        return self.input.without_padding(values) if self._predicts_per_token else values

    def total(self, values: Tensor) -> Tensor:
        """Sum `values` of shape (..., heads, classes) to (heads, classes), without the padding."""
        return self.without_padding(values).flatten(end_dim=-3).sum(dim=0)

    def mean(self, values: Tensor) -> Tensor:
        """Average one value for each prediction, without the padding."""
        if not self._predicts_per_token:
            return values.mean()
        count = self.without_padding(torch.ones_like(values)).sum()
        return self.without_padding(values).sum() / count.clamp_min(1)

    # Backward passes

    def vjp(
        self, output: Tensor, cotangent: Tensor, sources: list[Tensor], *, keep_graph: bool
    ) -> list[Tensor]:
        """Compute Jᵀ × `cotangent` at each of `sources`, precisely enough for a direction."""
        if not sources or not output.requires_grad:
            return [torch.zeros_like(source) for source in sources]
        scale = self._gradient_scale(cotangent)
        products = kernels.Bfloat16Products() if self._searches_in_bfloat16 else nullcontext()
        with torch.autocast(self.device.type, enabled=False), products:
            gradients = torch.autograd.grad(
                output, sources, cotangent * scale, retain_graph=keep_graph, materialize_grads=True
            )
        if self._float16:
            return [at_least_float32(gradient) / scale for gradient in gradients]
        return list(gradients)

    def accumulate(
        self, loss: Tensor, output: Tensor, *, at_input: bool = False, keep_graph: bool = False
    ) -> Tensor:
        """Add the gradient of `loss`, a function of `output`, to what `hand_on` will give.

        With `at_input`, the input's offset gets its gradient too. The result is the gradient at
        `output`.
        """
        leaves = [substitute.leaf for substitute in self._substitutes]
        if at_input and self.input.offset is not None:
            leaves.append(self.input.offset)
        if not leaves or not loss.requires_grad:
            return torch.zeros_like(output)
        with torch.autocast(self.device.type, enabled=False):
            (cotangent,) = torch.autograd.grad(loss, output)
            if self._float16:
                self._scaled_backward(output, cotangent, leaves, keep_graph)
            else:
                output.backward(cotangent, inputs=leaves, retain_graph=keep_graph)
        return cotangent

    def _scaled_backward(
        self, output: Tensor, cotangent: Tensor, leaves: list[Tensor], keep_graph: bool
    ) -> None:
        """Scale a float16 pass here, since it runs before the caller's GradScaler can."""
        scale = self._gradient_scale(cotangent)
        earlier_gradients = [leaf.grad for leaf in leaves]
        for leaf in leaves:
            leaf.grad = None
        output.backward(cotangent * scale, inputs=leaves, retain_graph=keep_graph)
        for leaf, earlier in zip(leaves, earlier_gradients, strict=True):
            if leaf.grad is None:
                leaf.grad = earlier
            else:
                unscaled = (at_least_float32(leaf.grad) / scale).to(leaf.dtype)
                leaf.grad = unscaled if earlier is None else earlier + unscaled

    def _gradient_scale(self, cotangent: Tensor) -> Tensor | float:
        if not self._float16:
            return 1.0
        return _FLOAT16_GRADIENT_NORM / cotangent.abs().sum().clamp_min(1e-20)

    def hand_on(self, value: Tensor) -> Tensor:
        """Turn `value` into a loss whose gradient is everything that has been accumulated."""
        originals = []
        gradients = []
        for original, leaf in self._substitutes:
            if leaf.grad is not None:
                originals.append(original)
                gradients.append(leaf.grad)
        return _KnownGradients.apply(value.detach(), gradients, *originals)


class _KnownGradients(torch.autograd.Function):
    """A value with known gradients. They scale with whatever the caller does to the value."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, gradients: list[Tensor], *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*gradients)
        return value.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        scaled = [gradient * upstream for gradient in ctx.saved_tensors]
        # The arguments `value` and `gradients` get none.
        return None, None, *scaled


def _is_rnn_in_eval_mode(module: nn.Module) -> bool:
    return isinstance(module, nn.RNNBase) and not module.training
