"""`kill -9` at random moments, half aimed at a write; each run must resume to the same bytes."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import DATA, command

RUNS = 4
KILLS_PER_RUN = 5
TRAIN = ("train", DATA / "pendigits", "--labels", 50, "--steps", 300, "--mask", "spectral")


def wait_for_a_write(run, process):
    """Return as soon as the process is writing a checkpoint."""
    while not any(run.glob(f".draft-{process.pid}-checkpoint*")):
        assert process.poll() is None, "the run ended before it could be killed"


def kill_once(run, during_write, rng):
    """Start or resume `run`, kill it once it has moved on, and tell if a write was cut short."""
    arguments = [*TRAIN, "--out", run, "--resume", "--checkpoint-every", 0.05]
    line = [sys.executable, "-m", "wcp", *map(str, arguments)]
    with subprocess.Popen(line, stderr=subprocess.DEVNULL) as process:
        wait_for_a_write(run, process)
        time.sleep(rng.uniform(0, 0.4))
        if during_write:
            wait_for_a_write(run, process)
        process.kill()
    return any(run.glob(f".draft-{process.pid}-*"))


def main(folder):
    """Compare runs that were killed and resumed with one that was left alone."""
    rng = random.Random(0)
    command(*TRAIN, "--out", folder / "whole")
    expected = (folder / "whole" / "model.safetensors").read_bytes()
    cut_short = 0
    identical = 0
    for number in range(RUNS):
        run = folder / str(number)
        for kill in range(KILLS_PER_RUN):
            if kill_once(run, during_write=(number + kill) % 2 == 1, rng=rng):
                cut_short += 1
        command(*TRAIN, "--out", run, "--resume")
        if (run / "model.safetensors").read_bytes() == expected:
            identical += 1
    kills = RUNS * KILLS_PER_RUN
    print(f"{kills} kills, {cut_short} in a write: {identical}/{RUNS} runs identical")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
