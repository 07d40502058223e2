"""How long work reports that it is moving. Silent unless a caller is watching."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("wcp")
# Each record names a stage of training, and has one `point` of its history.
metrics = logging.getLogger("wcp.metrics")
metrics.propagate = False

Watcher = Callable[[str, int, int], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def advance(task: str, done: int, total: int) -> None:
    """Tell whoever is watching how far a task has come."""
    if watcher := _watcher.get():
        watcher(task, done, total)


@contextmanager
def watched(watcher: Watcher) -> Iterator[None]:
    """Send the progress of the work inside to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def progress_bar(shown: bool = True) -> Iterator[None]:
    """Draw the running task, with its time left, on standard error."""
    if not shown or _watcher.get():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeRemainingColumn(),
        "left",
        console=console,
        transient=True,
        disable=not (console.is_terminal or console.is_jupyter),
        redirect_stdout=False,
    )
    with bar:
        line = bar.add_task("", visible=False)

        def draw(task: str, done: int, total: int) -> None:
            if task != bar.tasks[0].description or done < bar.tasks[0].completed:
                bar.reset(line, description=task, total=total)
            bar.update(line, completed=done, visible=done < total)

        with watched(draw):
            yield
