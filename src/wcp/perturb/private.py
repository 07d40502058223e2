"""Changes to a module that only one thread sees, and only for a while.

`torch.func.functional_call` writes into the module itself. Another thread would then train on its
stand-ins, or restore them in place of the real parameters.
"""

import sys
import threading
from collections import UserDict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

_bookkeeping = threading.Lock()
_one_at_a_time = threading.RLock()


class _PerThread(UserDict[Any, Any]):
    """Takes the place of one of a module's tables while any thread has a copy of its own."""

    def __init__(self, shared: dict[Any, Any]) -> None:
        self.shared = shared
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
def private(tables: Iterable[tuple[nn.Module, str]]) -> Iterator[None]:
    """Until the block ends, this thread alone sees what it writes to these modules' tables.

    A table is named as the module's attribute: `_parameters`, `_buffers`, `_forward_hooks`, ….
    """
    thread, taken = threading.get_ident(), []
    try:
        with _bookkeeping:
            for module, name in tables:
                table = vars(module)[name]
                if not isinstance(table, _PerThread):
                    table = vars(module)[name] = _PerThread(table)
                table.copies.setdefault(thread, []).append(table.shared.copy())
                taken.append((module, name, table))
        yield
    finally:
        with _bookkeeping:
            for module, name, table in taken:
                table.copies[thread].pop()
                if not table.copies[thread]:
                    del table.copies[thread]
                if not table.copies:
                    vars(module)[name] = table.shared


@contextmanager
def in_this_thread(modules: list[nn.Module]) -> Iterator[None]:
    """Keep passes through `modules` where the private tables can be seen."""
    with ExitStack() as cleanup:
        # On an accelerator, autograd would run a checkpointed block again in a thread of its own.
        cleanup.enter_context(torch.autograd.set_multithreading_enabled(False))
        compiled = "torch._dynamo" in sys.modules and any(map(_is_compiled, modules))
        if compiled or any(isinstance(m, nn.RNNBase) for m in modules):
            cleanup.enter_context(_one_at_a_time)  # these hold on to weights outside their tables
        if compiled:
            cleanup.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def _is_compiled(module: nn.Module) -> bool:
    return module._compiled_call_impl is not None or "_orig_mod" in module._modules
