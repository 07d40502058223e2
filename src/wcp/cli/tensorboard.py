"""Training metrics as TensorBoard events, written as they come."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wcp.common import InputError, metrics


@contextmanager
def events_in(folder: Path) -> Iterator[None]:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise InputError("--tensorboard needs its package: pip install tensorboard.") from error
    with SummaryWriter(folder, flush_secs=10) as writer:

        def write(record: Any) -> bool:
            for name in record.point.keys() - {"step"}:
                writer.add_scalar(f"{record.msg}/{name}", record.point[name], record.point["step"])
            return True

        metrics.addFilter(write)
        try:
            yield
        finally:
            metrics.removeFilter(write)
