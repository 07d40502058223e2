"""One model bound to one batch: run it clean or perturbed, and collect the gradients aside."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from wcp.perturb import kernels
from wcp.perturb.arguments import Arguments, Path
from wcp.perturb.batch_norm import Renormaliser, renormalisable
from wcp.perturb.divergences import Divergence
from wcp.perturb.inputs import Input
from wcp.perturb.outputs import Output, logits_in
from wcp.perturb.private import in_this_thread, private
from wcp.perturb.spaces import Perturbation, at_least_float32
from wcp.perturb.weights import Weights, widened

# In float16 the output's gradient is scaled to this L1 norm: far from underflow, and still
# leaving the layers below a factor of 256 before they overflow.
_FLOAT16_GRADIENT_NORM = 256.0


class Call:
    """Runs `model` on `arguments` as often as a loss needs, leaving no trace on either.

    Every backward pass happens at once and on stand-ins. `hand_on` then gives their summed
    gradient to the caller's own `backward()`.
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
        self.model, self.divergence = model, divergence
        self._arguments, self._output = arguments, output
        given = arguments.tensors()
        self.weights = Weights(model)
        if self.weights.lazy:
            self._size_lazy_layers(given)
            self.weights = Weights(model)
        self._leaves = [
            (self.weights.parameters[name], leaf) for name, leaf in self.weights.leaves.items()
        ]
        self._tensors = {path: self._stand_in(tensor) for path, tensor in given.items()}
        self.input = Input(self._tensors, input)
        modules = self.weights.modules
        self._tables = [module for module in modules if isinstance(module, nn.Embedding)]
        self._norms = [Renormaliser(m) for m in modules if renormalises and renormalisable(m)]
        self._perturbs_input = perturbs_input
        self.device = self.input.given.device
        self._random_state = _RandomState(self.device) if replays_dropout else None
        self._per_token = False
        self.clean_output = torch.empty(0)  # that of the first pass, detached

        kind = self.device.type
        self._float16 = torch.is_autocast_enabled(kind) and (
            torch.get_autocast_dtype(kind) == torch.float16
        )
        self.low_precision = torch.is_autocast_enabled(kind)

        largest = max((matrix.numel() for matrix in self.weights.matrices.values()), default=0)
        tuned = kind == "cpu" and largest >= kernels.LARGE_MATRIX
        self._by_onednn = tuned and kernels.onednn_products_are_exact()
        self._rough_search = tuned and kernels.cpu_has_bfloat16() and not self.low_precision
        self._blocks = list(kernels.stock_convolution_blocks(model)) if tuned else []

    @property
    def renormalised(self) -> bool:
        """Whether the model has a BatchNorm layer that this call renormalises."""
        return bool(self._norms)

    def _size_lazy_layers(self, given: dict[Path, Tensor]) -> None:
        modes = [(module, module.training) for module in self.weights.modules]
        try:
            with torch.no_grad():
                copies = {path: tensor.clone() for path, tensor in given.items()}
                self._arguments.pass_to(self.model.eval(), copies)  # eval() spares the statistics
        finally:
            for module, training in modes:
                module.training = training

    def _stand_in(self, tensor: Tensor) -> Tensor:
        if not tensor.requires_grad:
            return tensor.clone()  # the model may write to its arguments
        leaf = tensor.detach().requires_grad_()
        self._leaves.append((tensor, leaf))
        return leaf

    @contextmanager
    def run(
        self, perturbation: Perturbation, *, same_dropout: bool = False, precise: bool = False
    ) -> Iterator[Tensor]:
        """The output under `perturbation`, to be differentiated inside the block.

        `same_dropout` repeats the first pass's random draws; `precise` rules out half precision.
        """
        with ExitStack() as cleanup:
            cleanup.enter_context(in_this_thread(self.weights.modules))
            cleanup.enter_context(self.weights.substituted(perturbation, precise))
            hooked: list[tuple[nn.Module, str]] = [
                (table, "_forward_hooks") for table in self._tables
            ]
            hooked += [(norm.layer, "_forward_pre_hooks") for norm in self._norms]
            cleanup.enter_context(private(hooked))
            for norm in self._norms:
                norm.hook(moves_weights=bool(perturbation.weights or perturbation.keep))
            if self._by_onednn:
                cleanup.enter_context(kernels.onednn_products)
            if self._blocks:
                cleanup.enter_context(kernels.in_channels_last(self._blocks))
            tensors = dict(self._tensors)
            if precise:
                cleanup.enter_context(_full_precision(self.device))
                tensors = {path: widened(tensor) for path, tensor in tensors.items()}
            if same_dropout:
                assert self._random_state is not None
                cleanup.enter_context(self._random_state.replayed())
            if any(isinstance(m, nn.RNNBase) and not m.training for m in self.weights.modules):
                cleanup.enter_context(_without_cudnn())
            main = tensors[self.input.path]
            tensors[self.input.path] = (
                self.input.moved(self._tables, main, perturbation.inputs)
                if self._perturbs_input
                else main.clone()
            )
            yield self._read(self._arguments.pass_to(self.model, tensors))

    def _read(self, result: Any) -> Tensor:
        if self._perturbs_input and self.input.offset is None:
            raise TypeError(
                f"The input is {self.input.given.dtype}, and no nn.Embedding looks it up as it "
                "is. Pass floats or embeddings, or leave the input alone with epsilon=0."
            )
        output = logits_in(result, self._output)
        self._float16 |= output.dtype == torch.float16
        self.low_precision |= output.dtype.itemsize < 4
        output = self.divergence.arrange(at_least_float32(output), self.input.given.shape)
        if not self.clean_output.numel():
            self.clean_output = output.detach()
            for norm in self._norms:
                norm.keep_as_clean()
        real = self.input.real
        self._per_token = real is not None and output.ndim > 2 and output.shape[:2] == real.shape
        return output

    def divergence_at(self, output: Tensor) -> Tensor:
        """How far each prediction in `output` has moved from the first pass's."""
        return self.divergence(self.clean_output, output)

    def without_padding(self, values: Tensor) -> Tensor:
        """`values`, laid out like the output, with zeros for the predictions at padding."""
        return self.input.without_padding(values) if self._per_token else values

    def total(self, values: Tensor) -> Tensor:
        """The sum of `values`, which have a head and a class per prediction, padding aside."""
        return self.without_padding(values).flatten(0, -3).sum(0)

    def mean(self, values: Tensor) -> Tensor:
        """The mean of one value per prediction, padding aside."""
        if not self._per_token:
            return values.mean()
        count = self.without_padding(torch.ones_like(values)).sum()
        return self.without_padding(values).sum() / count.clamp_min(1)

    def pull_back(
        self, output: Tensor, cotangent: Tensor, sources: list[Tensor], keep_graph: bool
    ) -> list[Tensor]:
        """Jᵀ × `cotangent` at each of `sources`, precisely enough for a search's direction."""
        if not sources or not output.requires_grad:
            return [torch.zeros_like(source) for source in sources]
        scale = self._gradient_scale(cotangent)
        products = kernels.Bfloat16Products() if self._rough_search else nullcontext()
        with torch.autocast(self.device.type, enabled=False), products:
            gradients = torch.autograd.grad(
                output, sources, cotangent * scale, retain_graph=keep_graph, materialize_grads=True
            )
        return [at_least_float32(g) / scale for g in gradients] if self._float16 else [*gradients]

    def accumulate(
        self, loss: Tensor, output: Tensor, *, at_input: bool = False, keep_graph: bool = False
    ) -> Tensor:
        """Add the gradient of `loss`, a function of `output`, to what will be handed on.

        Returns its gradient at `output`.
        """
        leaves = [leaf for _, leaf in self._leaves]
        if at_input and self.input.offset is not None:
            leaves.append(self.input.offset)
        if not leaves or not loss.requires_grad:
            return torch.zeros_like(output)
        with torch.autocast(self.device.type, enabled=False):
            (cotangent,) = torch.autograd.grad(loss, output)
            if not self._float16:
                output.backward(cotangent, inputs=leaves, retain_graph=keep_graph)
                return cotangent
            # These passes run before the caller's GradScaler can scale anything.
            scale = self._gradient_scale(cotangent)
            earlier = [leaf.grad for leaf in leaves]
            for leaf in leaves:
                leaf.grad = None
            output.backward(cotangent * scale, inputs=leaves, retain_graph=keep_graph)
        for leaf, before in zip(leaves, earlier, strict=True):
            if leaf.grad is None:
                leaf.grad = before
            else:
                added = (at_least_float32(leaf.grad) / scale).to(leaf.dtype)
                leaf.grad = added if before is None else before + added
        return cotangent

    def _gradient_scale(self, cotangent: Tensor) -> Tensor | float:
        if not self._float16:
            return 1.0
        return _FLOAT16_GRADIENT_NORM / cotangent.abs().sum().clamp_min(1e-20)

    def hand_on(self, value: Tensor) -> Tensor:
        """`value`, as a loss whose gradient is everything accumulated."""
        reached = [(tensor, leaf.grad) for tensor, leaf in self._leaves if leaf.grad is not None]
        tensors, gradients = [tensor for tensor, _ in reached], [grad for _, grad in reached]
        return _HandOn.apply(value.detach(), gradients, *tensors)


class _HandOn(torch.autograd.Function):
    """A value with known gradients. They scale with whatever the caller does to the value."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, gradients: list[Tensor], *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*gradients)
        return value.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient * upstream for gradient in ctx.saved_tensors)


class _RandomState:
    """The generators' state before the first pass."""

    def __init__(self, device: torch.device) -> None:
        self._devices = [] if device.type == "cpu" else [device]
        self._kind = device.type
        self._backend = torch.get_device_module(device)
        self._host = torch.get_rng_state()
        self._states = [self._backend.get_rng_state(device) for device in self._devices]

    @contextmanager
    def replayed(self) -> Iterator[None]:
        with torch.random.fork_rng(self._devices, device_type=self._kind):
            torch.set_rng_state(self._host)
            for device, state in zip(self._devices, self._states, strict=True):
                self._backend.set_rng_state(state, device)
            yield


@contextmanager
def _full_precision(device: torch.device) -> Iterator[None]:
    # CUDA's TensorFloat-32 has the ten bits of float16, and convolutions use it by default.
    cudnn: Any = torch.backends.cudnn
    backends = [cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul] if device.type == "cuda" else []
    before = [backend.fp32_precision for backend in backends]
    try:
        for backend in backends:
            backend.fp32_precision = "ieee"
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


@contextmanager
def _without_cudnn() -> Iterator[None]:
    # Its LSTM and GRU have no backward pass in eval mode.
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before


def unwrapped(model: nn.Module) -> nn.Module:
    """The model inside DistributedDataParallel or torch.compile, which prefix its names."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"The first argument must be an nn.Module, not {type(model).__name__}.")
    if isinstance(model, nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    compiled = "_orig_mod" in model._modules
    return unwrapped(model.get_submodule("_orig_mod")) if compiled else model
