"""Timing a piece of work beside its floor, with its peak memory. Linux with glibc only."""

import ctypes
import statistics
import subprocess
import sys
from pathlib import Path

import pyarrow
import torch
from common import print_row, take_turns, timed

# A child's own peak: the one that `wait4` reports starts from its parent's.
_WITH_PEAK = """
import atexit, pathlib, sys
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(status.read_text(), file=sys.stderr))
"""


def _mebibytes(status, field):
    return int(status.rsplit(field, 1)[1].split()[0]) / 1024


def _cells(seconds, floor, mebibytes):
    shown = f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return shown, f"{seconds / floor:.1f}×", f"{mebibytes:.0f}"


def measured(work, floor, rounds):
    """Median seconds, their ratio to the floor's, and the growth of memory at its peak."""
    turns = take_turns([work, floor], rounds, warm_up=rounds > 1)
    # Memory that the allocators hold in reserve would hide what the work needs.
    pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    status = Path("/proc/self/status")
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    before = _mebibytes(status.read_text(), "VmRSS:")
    work()
    growth = _mebibytes(status.read_text(), "VmHWM:") - before
    return _cells(*map(statistics.median, turns), growth)


def both_sizes(title, floor_title, make, sizes, rounds=3):
    """One row. `make(size)` gives the work and its floor."""
    cells = (cell for size in sizes for cell in measured(*make(size), rounds))
    print_row(title, floor_title, *cells)


def in_new_process(code, *arguments):
    """The seconds and the peak memory of a Python program."""
    line = [sys.executable, "-c", _WITH_PEAK + code, *map(str, arguments)]
    done, seconds = timed(lambda: subprocess.run(line, capture_output=True, text=True))
    assert done.returncode == 0, done.stderr
    return seconds, _mebibytes(done.stderr, "VmHWM:")


def command_cells(arguments, floor):
    seconds, peak = in_new_process("import runpy; runpy.run_module('wcp')", *arguments)
    return _cells(seconds, floor, peak)


def passes_of(work, model, kind):
    """A function that repeats on `model` the passes that `work` makes through a `kind` of module.

    It runs them bare: no batching, perturbing, loss or optimiser.
    """
    calls = []

    def record(module, inputs, output):
        if isinstance(module, kind):
            casts = torch.is_autocast_enabled("cpu")
            calls.append((inputs[0].detach(), output.requires_grad, casts))

    with torch.nn.modules.module.register_module_forward_hook(record):
        work()

    def passes():
        for inputs, learns, casts in calls:
            with torch.set_grad_enabled(learns), torch.autocast("cpu", enabled=casts):
                output = model(inputs).sum()
            if learns:
                output.backward()

    return passes
