"""What the benchmarks share: where the data is, the published baseline, and table output."""

import os
import platform
import runpy
import statistics
import time
from pathlib import Path

import torch

SHARED = Path(os.environ.get("WCP_SHARED", Path(__file__).resolve().parents[2] / "shared"))
DATA = SHARED / "data"


def published():
    """The baseline's `vat_loss` and `wcp_loss`."""
    names = runpy.run_path(str(SHARED / "baseline" / "published.py"))
    return names["vat_loss"], names["wcp_loss"]


def print_hardware():
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else platform.machine()
    vectors = torch.backends.cpu.get_cpu_capability()
    print(f"{device}, {vectors}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")


def print_header(*columns):
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def spread(values, digits=1):
    """Mean ± sample deviation."""
    values = [float(value) for value in values]
    deviation = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{deviation}"


def timed(work):
    """The result of `work()` and the seconds that it took."""
    start = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result, time.perf_counter() - start


def take_turns(steps, rounds, warm_up=1):
    """Seconds per call of each step. They alternate, so that a slow spell hits all alike."""
    seconds = [[timed(step)[1] for step in steps] for _ in range(warm_up + rounds)]
    return list(zip(*seconds[warm_up:], strict=True))
