"""Training in a child process, so that the page stays quick and can stop it at any moment.

The child imports this module before it has set itself up, so nothing heavy is imported here.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from wcp.common import InputError, TrainingError
from wcp.workflows.train import TrainOptions, train

# The page comes first.
_NICENESS = 10
_STOPPED = "It was stopped."
# The child imports wcp from here, even if it is the working folder.
_PACKAGE_PARENT = Path(__file__).resolve().parents[2]


class TrainingProcess:
    """Runs `train` with the same `options` again and again, each time in a new process."""

    def __init__(self, options: TrainOptions) -> None:
        self.options = options
        self._process: BaseProcess | None = None
        self._is_stopped = False
        self._starting = threading.Lock()

    def run(self) -> None:
        """Train, and wait until the run is written.

        Raises
        ------
        InputError
            If the data or the labels cannot be used.
        TrainingError
            If the training failed for another reason, or was stopped.
        """
        context = multiprocessing.get_context("spawn")
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=_train_in_child, args=(self.options, sender))
        with receiver:
            # Once our copy of the sender is closed, the child's death ends the wait.
            with sender:
                self._start(process)
            try:
                error = receiver.recv()
            except EOFError:
                error = TrainingError(_STOPPED)
        process.join()
        if error is not None:
            raise error

    def stop(self) -> None:
        """End the training that is running, and refuse any later one."""
        with self._starting:
            self._is_stopped = True
            if self._process is not None:
                self._process.terminate()

    def _start(self, process: BaseProcess) -> None:
        with self._starting, _without_working_folder():
            if self._is_stopped:
                raise TrainingError(_STOPPED)
            process.start()
            self._process = process


@contextmanager
def _without_working_folder() -> Iterator[None]:
    """Keep a process that starts meanwhile from taking a user's random.py, say, for Python's.

    It starts up with the working folder on its path unless told not to, and then takes our path.
    """
    path = sys.path
    safe_path = os.environ.get("PYTHONSAFEPATH")
    if Path.cwd() != _PACKAGE_PARENT:
        sys.path = [entry for entry in path if Path(entry).resolve() != Path.cwd()]
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        sys.path = path
        if safe_path is None:
            del os.environ["PYTHONSAFEPATH"]
        else:
            os.environ["PYTHONSAFEPATH"] = safe_path


def _train_in_child(options: TrainOptions, sender: Connection) -> None:
    """Send None once the run is written, or else the error."""
    # An interrupt lets the training remove its drafts. The parent sees the pipe close.
    with suppress(KeyboardInterrupt):
        _set_up_child()
        try:
            train(options)
        except (InputError, TrainingError) as error:
            sender.send(error)
        except Exception as error:  # Not every exception can be pickled.
            sender.send(TrainingError(f"{type(error).__name__}: {error}"))
        else:
            sender.send(None)


def _set_up_child() -> None:
    # Idle threads that spin would take the cores from the page. Torch reads this on import.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if hasattr(os, "nice"):
        os.nice(max(0, _NICENESS - os.nice(0)))
    # The terminal would otherwise get the same notices at every refit.
    with Path(os.devnull).open("w") as nowhere:
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """End this process when the page is killed, or it would keep its claim on the run."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
