"""A step's passes, searches and masks as one compiled graph."""

from collections.abc import Callable
from typing import Any

import torch

from wcp.methods import Batch

Passes = Callable[[Batch], Any]


def compile_passes(passes: Passes, example: Batch, backend: str = "inductor") -> Passes:
    """`passes`, for batches shaped like `example`, on which it is run a few times.

    The losses swap weights and call `backward()` midway, which `torch.compile` cannot follow.
    Recording the tensor operations first leaves it one flat graph, with nothing to break on.
    The recording refers to the model's own tensors, so it sees the optimiser's updates.
    """
    from torch.fx.experimental.proxy_tensor import make_fx

    passes(example)  # state that is made on first use must be there before the recording
    recorded = make_fx(lambda batch: passes(batch))(example)  # it miscounts a method's arguments
    recorded.graph.eliminate_dead_code()
    recorded.recompile()
    mode = "reduce-overhead" if example.inputs.is_cuda else None  # CUDA graphs
    compiled = torch.compile(recorded, fullgraph=True, dynamic=False, backend=backend, mode=mode)

    def run(batch: Batch) -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        with torch.no_grad():
            return compiled(batch)

    run(example)  # compiling starts only now, and so does any failure
    return run
