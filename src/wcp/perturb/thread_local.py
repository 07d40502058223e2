"""Temporary changes to a module that only one thread sees.

`torch.func.functional_call` writes into the module itself. Another thread would then train on the
substitutes, or restore them in place of the real parameters.

A *registry* is one of the dicts in which a module keeps its parts, such as `_parameters`.
"""

import sys
import threading
from collections import UserDict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

_registry_lock = threading.Lock()
_pass_lock = threading.RLock()


class _ThreadLocalDict(UserDict[Any, Any]):
    """The substitute for a registry while any thread has a copy of its own."""

    def __init__(self, shared: dict[Any, Any]) -> None:
        self.shared = shared
        # Each thread has a stack of copies, since one pass may run inside another.
        self.copies: dict[int, list[dict[Any, Any]]] = {}

    @property
    def data(self) -> Any:  # type: ignore[override]
        own = self.copies.get(threading.get_ident())
        return own[-1] if own else self.shared

    def copy(self) -> Any:
        return self.data.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.shared), (list(self.data.items()),)


@contextmanager
def thread_local(registries: Iterable[tuple[nn.Module, str]]) -> Iterator[None]:
    """Let this thread alone see what it writes to some registries, and undo that at the end.

    Parameters
    ----------
    registries : iterable of (torch.nn.Module, str)
        Each module with the name of an attribute, such as "_buffers" or "_forward_hooks".
    """
    thread = threading.get_ident()
    replaced = []
    try:
        with _registry_lock:
            for module, name in registries:
                registry = vars(module)[name]
                if not isinstance(registry, _ThreadLocalDict):
                    registry = _ThreadLocalDict(registry)
                    vars(module)[name] = registry
                registry.copies.setdefault(thread, []).append(registry.shared.copy())
                replaced.append((module, name, registry))
        yield
    finally:
        with _registry_lock:
            for module, name, registry in replaced:
                registry.copies[thread].pop()
                if not registry.copies[thread]:
                    del registry.copies[thread]
                if not registry.copies:
                    vars(module)[name] = registry.shared


@contextmanager
def in_this_thread(modules: list[nn.Module]) -> Iterator[None]:
    """Keep the passes through `modules` where they can see the thread-local registries."""
    with ExitStack() as cleanup:
        # On an accelerator, autograd would run a checkpointed block again in a thread of its own.
        cleanup.enter_context(torch.autograd.set_multithreading_enabled(False))
        compiled = "torch._dynamo" in sys.modules and any(map(_is_compiled, modules))
        recurrent = any(isinstance(module, nn.RNNBase) for module in modules)
        if compiled or recurrent:
            # These hold on to weights outside their registries, so threads must take turns.
            cleanup.enter_context(_pass_lock)
        if compiled:
            cleanup.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def _is_compiled(module: nn.Module) -> bool:
    return module._compiled_call_impl is not None or "_orig_mod" in module._modules
