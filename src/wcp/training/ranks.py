"""Several processes on one job. Outside `torchrun`, every function here does nothing."""

import importlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
import torch.distributed as dist
from torch import Tensor

from wcp.common.errors import TrainingError

_in_step = ContextVar("in_step", default=False)
# Gloo and NCCL have no exception of their own for a lost peer, so their words must tell.
_PEER_GONE = re.compile("(closed|reset) by (remote )?peer|broken pipe|remote process exited", re.I)


@contextmanager
def joined() -> Iterator[None]:
    """Join the group that `torchrun` describes in the environment, if it does."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or dist.is_initialized():
        yield
        return
    # Optimisers import this. Imported after the group is made, it holds on to the group, and
    # gloo's threads then outlive it and can abort the process as it exits.
    importlib.import_module("torch.distributed.nn")
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def count() -> int:
    """Count the processes."""
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    """Give the number of this process, from 0."""
    return dist.get_rank() if count() > 1 else 0


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the ranks, in one exchange."""
    if count() == 1 or not tensors:
        return
    flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
    with peers_alive():
        dist.all_reduce(flat)
    parts = flat.div_(count()).split([tensor.numel() for tensor in tensors])
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.copy_(part.view(tensor.shape))


def agreed[Number: (int, float)](value: Number) -> Number:
    """Give every rank the first rank's `value`."""
    if count() == 1:
        return value
    shared = torch.tensor(value, dtype=torch.float64)
    with peers_alive():
        dist.broadcast(shared, 0)
    return type(value)(shared.item())


@contextmanager
def in_step() -> Iterator[None]:
    """Mark code that all ranks run alike, so that they can share out its work."""
    token = _in_step.set(count() > 1)
    try:
        yield
    finally:
        _in_step.reset(token)


def writes() -> bool:
    """Tell whether this process writes files. Of ranks that are in step, only the first does."""
    return rank() == 0 or not _in_step.get()


def share_of(work: list) -> list:
    """Give this rank's part of some work."""
    return work[rank() :: count()] if _in_step.get() else work


def merged(results: dict) -> dict:
    """Join the results that every rank has for its `share_of` some work."""
    if not _in_step.get():
        return results
    parts: list = [None] * count()
    with peers_alive():
        dist.all_gather_object(parts, results)
    return {key: value for part in parts for key, value in part.items()}


@contextmanager
def peers_alive() -> Iterator[None]:
    """Turn the failure of an exchange with a process that has gone into a `TrainingError`."""
    try:
        yield
    except RuntimeError as error:
        if count() == 1 or not _PEER_GONE.search(str(error)):
            raise
        raise TrainingError(
            "Another process of this job has stopped. Start it again with --resume."
        ) from error
