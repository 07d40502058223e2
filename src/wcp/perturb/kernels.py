"""Quicker kernels for a loss's own passes on a CPU. The user's gradient keeps its precision."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from wcp.perturb.thread_local import thread_local

# A smaller weight matrix gains less from another kernel than it costs to choose one.
LARGE_MATRIX = 2**16

_aten = torch.ops.aten
_matmul: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


@cache
def cpu_has_bfloat16() -> bool:
    """Tell whether this CPU has instructions for products in bfloat16."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class _OneDNNProducts:
    """A context that sends float32 matrix products to oneDNN, twice as fast as MKL on AMD's CPUs.

    Torch does so only when it is told that bfloat16 would do. oneDNN rounds only on a CPU with
    AMX, so on any other the product stays exact. The setting belongs to the process, and the last
    thread to leave puts it back.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._original_precision = "none"

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._original_precision = _matmul.fp32_precision
                _matmul.fp32_precision = "bf16"
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                _matmul.fp32_precision = self._original_precision


onednn_products = _OneDNNProducts()


@cache
def onednn_products_are_exact() -> bool:
    """Tell whether oneDNN keeps float32, by a product whose factors bfloat16 would round."""
    values = torch.full((256, 256), 1 + 2**-12, dtype=torch.float32, device="cpu")
    identity = torch.eye(256, dtype=torch.float32, device="cpu")
    with onednn_products, torch.autocast("cpu", enabled=False):
        return torch.equal(values @ identity, values)


class Bfloat16Products(TorchDispatchMode):
    """A context that computes float32 products in bfloat16, for a pass that seeks a direction.

    Autocast cannot do this: a backward pass takes the precision of its forward pass, and the
    clean forward pass must be exact, because its predictions are the loss's targets.
    """

    def __torch_dispatch__(
        self, op: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_product = op in (_aten.mm.default, _aten.convolution_backward.default)
        factors = (arg for arg in args if isinstance(arg, Tensor))
        if not is_product or not all(map(_is_dense_cpu_float32, factors)):
            return op(*args, **kwargs)
        rounded = tree_map_only(Tensor, Tensor.bfloat16, args)
        return tree_map_only(Tensor, Tensor.float, op(*rounded, **kwargs))


def _is_dense_cpu_float32(factor: Tensor) -> bool:
    # The sparse products of a graph network have no kernels in bfloat16.
    return factor.dtype == torch.float32 and factor.layout == torch.strided and factor.is_cpu


def stock_convolution_blocks(module: nn.Module) -> Iterator[nn.Module]:
    """Find the outermost `Sequential` blocks that hold a convolution and none of the user's code.

    Only there is another memory layout safe: a `view` in a `forward` or a hook would fail on it.
    """
    if type(module) is nn.Sequential and all(map(_is_stock, module.modules())):
        if any(isinstance(layer, nn.Conv2d) for layer in module.modules()):
            yield module
        return
    for child in module.children():
        yield from stock_convolution_blocks(child)


def _is_stock(layer: nn.Module) -> bool:
    """Tell whether `layer` is one of torch's own, without hooks."""
    hooked = layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks
    return type(layer).__module__.startswith("torch.nn.modules") and not hooked


@contextmanager
def in_channels_last(blocks: list[nn.Module]) -> Iterator[None]:
    """Let `blocks` compute in the layout of oneDNN's convolutions, unseen by the code around."""
    converted: list[bool] = []

    def convert(_: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        is_image_batch = len(args) == 1 and args[0].ndim == 4 and args[0].is_contiguous()
        converted.append(is_image_batch)
        if is_image_batch:
            return (args[0].contiguous(memory_format=torch.channels_last),)
        return args

    def convert_back(_: nn.Module, args: tuple[Any, ...], output: Any) -> Any:
        was_converted = converted.pop()
        if was_converted and isinstance(output, Tensor):
            return output.contiguous()
        return output

    registries = ("_forward_pre_hooks", "_forward_hooks")
    with thread_local((block, registry) for block in blocks for registry in registries):
        for block in blocks:
            block.register_forward_pre_hook(convert)
            block.register_forward_hook(convert_back)
        yield
