"""Two gloo processes on this machine."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from helpers import free_port

from wcp.training import ranks

WORKER = Path(__file__).with_name("rank_worker.py")


def start(count, *arguments):
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": str(count)}
    path = os.pathsep.join(filter(None, [str(WORKER.parents[1]), os.environ.get("PYTHONPATH")]))
    shared = {**os.environ, **group, "OMP_NUM_THREADS": "1", "PYTHONPATH": path}
    command = [sys.executable, *map(str, arguments)]
    return [
        subprocess.Popen(
            command, env={**shared, "RANK": str(rank)}, stderr=subprocess.PIPE, text=True
        )
        for rank in range(count)
    ]


def finish(processes):
    for process in processes:
        _, errors = process.communicate(timeout=120)
        assert process.returncode == 0, errors


def test_two_ranks_agree_with_each_other_and_with_one(tmp_path):
    finish(start(2, WORKER, tmp_path) + start(1, WORKER, tmp_path))
    first, second, alone = (
        torch.load(tmp_path / f"{name}.pt") for name in ("0-of-2", "1-of-2", "0-of-1")
    )
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    # Input perturbations are per example, so sharding the batch changes nothing.
    torch.testing.assert_close(first["vat"], alone["vat"])
    torch.testing.assert_close(first["ddp"], alone["ddp"])
    # Its state follows the whole batch, so only the ranks' own pushes set it apart.
    torch.testing.assert_close(first["steered"][0], alone["steered"][0], atol=0.02, rtol=0.02)


def test_a_fault_in_an_exchange_is_not_taken_for_a_stopped_process(monkeypatch):
    def fail(_):
        raise RuntimeError("NCCL error: out of memory")

    monkeypatch.setattr(ranks, "count", lambda: 2)
    monkeypatch.setattr(torch.distributed, "all_reduce", fail)
    with pytest.raises(RuntimeError, match="out of memory"):
        ranks.average([torch.ones(2)])


def test_a_killed_rank_ends_the_job_with_a_message_and_it_resumes(pets_csv, tmp_path):
    run = tmp_path / "run"
    command = "-m", "wcp", "train", pets_csv, "--out", run, "--steps", 600
    leader, other = start(2, *command)
    deadline = time.monotonic() + 100
    while not list(run.glob("checkpoint-*")) and time.monotonic() < deadline:
        time.sleep(0.02)
    other.send_signal(signal.SIGKILL)
    other.communicate()
    _, errors = leader.communicate(timeout=60)
    assert leader.returncode == 1
    assert "Another process of this job has stopped" in errors
    assert "Traceback" not in errors
    finish(start(2, *command, "--resume"))
    assert (run / "run.json").exists()
