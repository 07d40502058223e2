"""What the benchmarks share: where the data is, the published baseline, and table output."""

import argparse
import logging
import os
import platform
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from wcp.reproduce.data_sets import DATA_SETS
from wcp.targets import Classes, draw_labels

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


def asked_parts(description, *parts):
    """Those of the `parts` that the command line names; by default all."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(named), help=", ".join(named))
    logging.disable()
    print_hardware()
    for name in parser.parse_args().parts:
        yield named[name]
        print()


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


def standard_error(gaps, digits=1):
    """The mean of paired `gaps` ± its standard error."""
    gaps = [float(gap) for gap in gaps]
    error = statistics.stdev(gaps) / len(gaps) ** 0.5
    return f"{statistics.fmean(gaps):+.{digits}f} ± {error:.{digits}f}"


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


def hide(labels, count, seed, equally=True):
    """`labels` with all but `count` of them set to None."""
    labels = np.asarray(labels, dtype=object)
    kept = draw_labels(Classes.fit(labels, None).encode(labels, None), count, seed, equally)
    few = np.full(len(labels), None)
    few[kept] = labels[kept]
    return few


def image_set(name):
    return DATA_SETS[name](DATA / name)


def command(*arguments, processes=1):
    """Run `wcp` in a new process; its output and the seconds that it took."""
    torchrun = (
        "-m",
        "torch.distributed.run",
        "--master-addr=127.0.0.1",
        f"--nproc-per-node={processes}",
    )
    python = [sys.executable, *(torchrun if processes > 1 else ())]
    start = time.perf_counter()
    line = [*python, "-m", "wcp", *map(str, arguments)]
    done = subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout, time.perf_counter() - start


def synthetic_table(rows, columns, classes=10):
    """Overlapping Gaussian classes, made without a second copy of the table."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(classes, columns)) * 4 / columns**0.5
    y = np.arange(rows) % classes
    X = rng.normal(size=(rows, columns))
    for code, centre in enumerate(centres):
        X[code::classes] += centre
    return X, y
