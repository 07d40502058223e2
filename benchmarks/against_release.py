"""The time of default fits and of `wcp train` on photos, beside release 0.1.0's, in turn."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, print_hardware, print_header, print_row, timed

RELEASE = "1461274"
ROOT = Path(__file__).parents[1]
# Answers each line, a task and its labels, with the seconds of a fit.
WORKER = """
import logging, sys, time, numpy, pandas, wcp
logging.disable()
for line in sys.stdin:
    path, labels = line.rsplit(maxsplit=1)
    table = pandas.read_parquet(path)
    table = table[: len(table) * 7 // 10].copy()
    y = table.pop("label").astype(object)
    y, start = y.where(y.index < int(labels), None), time.perf_counter()
    wcp.WCPClassifier(random_state=0).fit(table, y)
    print(time.perf_counter() - start, flush=True)
"""


def fits(settings):
    index = pd.read_csv(DATA / "suite" / "index.csv").query(
        "target == 'classes' & input == 'table'"
    )
    lines = [f"{DATA}/suite/{task.name}.parquet {task.labels}\n" for task in index.itertuples()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER], env=env, **pipes) for env in settings
    ]

    def seconds(worker, line):
        worker.stdin.write(line)
        return float(worker.stdout.readline())

    # The first fit also imports.
    old, new = np.array([[seconds(w, line) for w in workers] for line in [lines[1], *lines]])[1:].T
    for worker in workers:
        worker.communicate()
    ratios = f"{new.sum() / old.sum():.2f}; by table {min(new / old):.2f} to {max(new / old):.2f}"
    print_row(
        f"a fit, mean of {len(lines)} tables", f"{old.mean():.1f}", f"{new.mean():.1f}", ratios
    )


def flowers(settings, folder):
    train = [
        sys.executable,
        "-m",
        "wcp",
        "train",
        DATA / "flowers",
        "--labels",
        "15",
        "--overwrite",
    ]
    run = partial(subprocess.run, check=True, capture_output=True)
    for title in ("nothing cached", "from the cache"):
        runs = (
            partial(run, [*train, f"--out={folder}/{n}"], env=e) for n, e in enumerate(settings)
        )
        old, new = (timed(each)[1] for each in runs)
        print_row(
            f"`wcp train` on flowers, {title}", f"{old:.1f}", f"{new:.1f}", f"{new / old:.2f}"
        )


if __name__ == "__main__":
    print_hardware()
    print_header("seconds", "0.1.0", "now", "ratio")
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", scratch], input=archive, check=True)
        sources = Path(scratch, "src"), ROOT / "src"
        both = [
            {**os.environ, "PYTHONPATH": str(source), "WCP_CACHE": f"{scratch}/cache-{n}"}
            for n, source in enumerate(sources)
        ]
        fits(both)
        flowers(both, scratch)
