"""`kill -9` at random moments, half aimed at a write; each run must resume to the same bytes."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import DATA, command

KILLS_PER_RUN, RUNS = 5, 4
TRAIN = "train", DATA / "pendigits", "--labels", 50, "--steps", 300, "--mask", "spectral"


def kill_once(run, during_write, rng):
    """Start or resume `run` and kill it once it has moved on. Whether a write was cut short."""
    arguments = [*TRAIN, "--out", run, "--resume", "--checkpoint-every", 0.05]
    with subprocess.Popen(
        [sys.executable, "-m", "wcp", *map(str, arguments)], stderr=subprocess.DEVNULL
    ) as process:

        def wait_for_a_write():
            while not list(run.glob(f".draft-{process.pid}-checkpoint*")):
                assert process.poll() is None, "the run ended before it could be killed"

        wait_for_a_write()
        time.sleep(rng.uniform(0, 0.4))
        if during_write:
            wait_for_a_write()
        process.kill()
    return bool(list(run.glob(f".draft-{process.pid}-*")))


if __name__ == "__main__":
    rng, cut_short, identical = random.Random(0), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        command(*TRAIN, "--out", f"{folder}/whole")
        expected = Path(folder, "whole", "model.safetensors").read_bytes()
        for number in range(RUNS):
            run = Path(folder, str(number))
            cut_short += sum(
                kill_once(run, (number + kill) % 2, rng) for kill in range(KILLS_PER_RUN)
            )
            command(*TRAIN, "--out", run, "--resume")
            identical += (run / "model.safetensors").read_bytes() == expected
    print(
        f"{RUNS * KILLS_PER_RUN} kills, {cut_short} in a write: {identical}/{RUNS} runs identical"
    )
