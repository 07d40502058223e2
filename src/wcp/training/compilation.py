"""A step's passes, searches and masks as one compiled graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from wcp.methods import Batch
from wcp.perturb.steering import Steering
from wcp.training import ranks

Passes = Callable[[Batch], Any]


def repeats_its_operations(method: nn.Module, example: Batch) -> bool:
    """Tell whether every step makes the same operations, so that one recording serves for all."""
    # Batches of tokens change their shape.
    if not example.inputs.is_floating_point():
        return False
    for module in method.modules():
        replays_generator = getattr(module, "probes", False) or getattr(
            module, "share_dropout", False
        )
        talks_to_ranks = isinstance(module, Steering) and ranks.count() > 1
        if replays_generator or talks_to_ranks:
            return False
    return True


def has_users_code(module: nn.Module) -> bool:
    """Tell whether a recording might freeze something that the user's Python draws or counts."""
    packages = (type(part).__module__ for part in module.modules())
    return not all(package.startswith(("torch.nn.", "wcp.")) for package in packages)


def compile_passes(passes: Passes, example: Batch, backend: str = "inductor") -> Passes:
    """Compile `passes` for batches shaped like `example`, on which it is run a few times.

    The losses swap weights and call `backward()` midway, which `torch.compile` cannot follow.
    Recording the tensor operations first leaves it one flat graph, with nothing to break on.
    The recording refers to the model's own tensors, so it sees the optimiser's updates.
    """
    from torch.fx.experimental.proxy_tensor import make_fx

    # State that is made on first use must be there before the recording.
    passes(example)
    # `make_fx` miscounts the arguments of a bound method.
    recorded = make_fx(lambda batch: passes(batch))(example)
    recorded.graph.eliminate_dead_code()
    recorded.recompile()
    # On a GPU, this mode replays the kernels as a CUDA graph.
    mode = "reduce-overhead" if example.inputs.is_cuda else None
    compiled = torch.compile(recorded, fullgraph=True, dynamic=False, backend=backend, mode=mode)

    def run(batch: Batch) -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        with torch.no_grad():
            return compiled(batch)

    run(example)  # Compiling starts only now, and so does any failure.
    return run
