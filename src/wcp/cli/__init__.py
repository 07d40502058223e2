"""The `wcp` command. Its modules import torch only once a command runs, so that help is instant."""

import atexit
import gc
import io
import logging
import os
import re
import signal
import sys
from importlib import import_module
from pathlib import Path

import typer

from wcp.cli.terminal import Notices, print_line
from wcp.common import InputError, TrainingError, log, progress_bar

# Each is the function of that name, in the file of that name.
COMMANDS = (
    "demo",
    "label",
    "train",
    "predict",
    "evaluate",
    "suggest",
    "audit",
    "export",
    "reproduce",
)
# The user can mend these, so they end in one line. Any other error is a bug, and gives a traceback.
_USER_ERRORS = (InputError, TrainingError, OSError, MemoryError)

app = typer.Typer(
    help="Learn from a few labels and a pile of unlabeled data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name in COMMANDS:
    app.command()(getattr(import_module(f"wcp.cli.{name}"), name))


def main(arguments: list[str] | None = None) -> None:
    """Run the command with `arguments`, by default those of the process, and exit."""
    atexit.register(_skip_final_collection)
    # Output that is redirected on Windows has an encoding that lacks most letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    is_leader = os.environ.get("RANK", "0") == "0"
    notices = Notices(logging.INFO if is_leader else logging.ERROR)
    log.addHandler(notices)
    log.setLevel(logging.INFO)
    # SIGTERM stops the command as Ctrl-C does, so that a training leaves a checkpoint.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A --method or a --model may be in the working folder.
    sys.path.append(str(Path.cwd()))
    try:
        with progress_bar(is_leader):
            app(arguments, prog_name="wcp")
    except _USER_ERRORS as error:
        if os.environ.get("WCP_TRACEBACK"):
            raise
        print_line(f"Error: {_one_line(error)}", error=True)
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
        log.removeHandler(notices)


def _one_line(error: Exception) -> str:
    message = " ".join(str(error).split())
    return re.sub(r"^\[Errno \w+\] ", "", message) or type(error).__name__


def _skip_final_collection() -> None:
    """Save the half second in which Python would collect torch's objects at exit."""
    # Triton, which comes with torch's optimisers, would list its uncollected objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()
