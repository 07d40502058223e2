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
from wcp.common import TrainingError, log, progress_bar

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


def _skip_last_sweep() -> None:
    """Save the half second in which Python would sweep torch's objects at exit."""
    # Triton, which comes with torch's optimisers, would list its unswept objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    atexit.register(_skip_last_sweep)
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    leader = os.environ.get("RANK", "0") == "0"
    notices = Notices(logging.INFO if leader else logging.ERROR)
    log.addHandler(notices)
    log.setLevel(logging.INFO)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.path.append(str(Path.cwd()))  # for a --method or --model in the working folder
    try:
        with progress_bar(leader):
            app(arguments, prog_name="wcp")
    except (ValueError, OSError, TrainingError, MemoryError) as error:
        if os.environ.get("WCP_TRACEBACK"):
            raise
        reason = re.sub(r"^\[Errno \w+\] ", "", " ".join(str(error).split()))
        print_line(f"Error: {reason or type(error).__name__}", error=True)
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, before)
        log.removeHandler(notices)
