"""An accelerator that computes on the CPU, and is as strict as a real one.

Its tensors do not mix with the CPU's or with another card's, and do not become NumPy. Like MPS it
has no float64, nor BatchNorm's backward pass in channels-last.
Importing this changes torch for good.
"""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

aten = torch.ops.aten


class Backend(_DummyBackendModule):
    current = 0
    waits = 0

    def __init__(self):
        self.seeded = set()

    def device_count(self):
        return 2

    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def manual_seed(self, seed):
        self.seeded.add(self.current)

    def get_rng_state(self, device):
        return torch.get_rng_state()

    def set_rng_state(self, state, device):
        pass

    @contextmanager
    def device(self, device):
        before = self.current
        self.current = device.index or 0
        yield
        self.current = before


backend = Backend()
_setup_privateuseone_for_python_backend("pretend", backend)


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, real, device):
        if real.dtype == torch.float64:
            raise TypeError("This device has no float64.")
        layout = {"strides": real.stride(), "storage_offset": real.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, real.shape, dtype=real.dtype, device=device, **layout
        )
        tensor.real_ = real
        return tensor

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


def _run(op, args, kwargs):
    tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
    cards = {t.device for t in tensors if isinstance(t, OnCard)}
    target = kwargs.get("device") or next(iter(cards), torch.device("cpu"))
    if not cards and target.type != "pretend":
        return op(*args, **kwargs)
    indexes = op in (aten.index.Tensor, aten.index_put_.default) and isinstance(args[0], OnCard)
    on_host = any(t.ndim and not isinstance(t, OnCard) for t in tensors)
    if cards and op != aten.copy_.default and (len(cards) > 1 or (on_host and not indexes)):
        raise RuntimeError(f"{op} got tensors on several devices.")
    if op == aten.native_batch_norm_backward.default and not args[1].is_contiguous():
        raise RuntimeError("BatchNorm's backward pass is wrong in channels-last.")
    comes_back = target.type == "cpu" or (op == aten.copy_.default and args[0].is_cpu)
    backend.waits += comes_back or bool({torch.Tag.data_dependent_output} & set(op.tags))

    real_args, real_kwargs = tree_map_only(OnCard, lambda t: t.real_, (args, kwargs))
    result = op(*real_args, **real_kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
    if comes_back:
        return result
    card = torch.device("pretend", backend.current if target.index is None else target.index)
    result = tree_map_only(torch.Tensor, lambda t: OnCard(t, card), result)
    return return_and_correct_aliasing(op, args, kwargs, result)
