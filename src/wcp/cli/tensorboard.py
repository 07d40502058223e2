"""Training metrics as TensorBoard events, written as they come."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wcp.common.errors import InputError
from wcp.common.progress import metrics


class _Events(logging.Handler):
    def __init__(self, writer: Any) -> None:
        super().__init__()
        self._writer = writer

    def emit(self, record: Any) -> None:
        for name in record.point.keys() - {"step"}:
            self._writer.add_scalar(
                f"{record.msg}/{name}", record.point[name], record.point["step"]
            )


@contextmanager
def events_in(folder: Path) -> Iterator[None]:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise InputError("--tensorboard needs its package: pip install tensorboard.") from error
    with SummaryWriter(folder, flush_secs=10) as writer:
        handler = _Events(writer)
        metrics.addHandler(handler)
        try:
            yield
        finally:
            metrics.removeHandler(handler)
