"""Training metrics as TensorBoard events, written as they come."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wcp.common import InputError, metrics


@contextmanager
def writing_events(folder: Path) -> Iterator[None]:
    """Write every metric that is logged meanwhile into `folder`."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise InputError("--tensorboard needs its package: pip install tensorboard.") from error
    with SummaryWriter(folder, flush_secs=10) as writer:

        def write_event(record: Any) -> bool:
            step = record.point["step"]
            for name in record.point.keys() - {"step"}:
                writer.add_scalar(f"{record.msg}/{name}", record.point[name], step)
            return True

        metrics.addFilter(write_event)
        try:
            yield
        finally:
            metrics.removeFilter(write_event)
