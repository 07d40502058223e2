"""Replay a function's kernels as a CUDA graph. Python launches them slower than a GPU runs them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from wcp.common.progress import log

# Libraries choose their kernels, and losses make their state, in the first calls.
_CALLS_BEFORE_CAPTURE = 2


class CudaGraph:
    """Calls `function` a few times, then captures its kernels, and from then on replays them.

    The arguments must be tensors on a GPU that keep their shapes. A replay runs none of the
    function's Python, and overwrites the result of the one before.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._result: Any = None

    def __call__(self, *arguments: Any) -> Any:
        if self._calls == _CALLS_BEFORE_CAPTURE:
            self._capture(arguments)
        self._calls += 1
        if self._graph is None:
            return self._function(*arguments)
        for kept, given in zip(self._inputs, _tensors_in(arguments), strict=True):
            kept.copy_(given)
        self._graph.replay()
        return self._result

    def _capture(self, arguments: tuple[Any, ...]) -> None:
        kept = tree_map_only(Tensor, Tensor.clone, arguments)
        self._inputs = _tensors_in(kept)
        device = self._inputs[0].device
        graph = torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream(device)
        try:
            with (
                torch.cuda.device(device),
                torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
            ):
                self._result = self._function(*kept)
        except RuntimeError as error:  # The function waits for the device, for example.
            reason = str(error).strip().split("\n")[0]
            log.warning(f"Training without a CUDA graph, because capturing one failed: {reason}")
        else:
            self._graph = graph


def _tensors_in(arguments: tuple[Any, ...]) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor)]
