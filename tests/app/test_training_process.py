"""The child process in which the page trains."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from wcp import InputError, load
from wcp.app.training_process import TrainingProcess
from wcp.common import TrainingError
from wcp.storage.run_files import locked
from wcp.workflows.train import TrainOptions

RUN = Path("run")
ENDLESS = 10**7
PARENT = f"""
from pathlib import Path
from wcp.app.training_process import TrainingProcess, TrainOptions
TrainingProcess(TrainOptions(data=[Path("pets.csv")], out=Path("run"), steps={ENDLESS})).run()
"""


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_started():
    """Tell whether the child has put its claim into the run's folder."""
    return any(RUN.glob("*"))


def is_free():
    try:
        with locked(RUN):
            return True
    except InputError:
        return False


def test_no_code_is_imported_from_the_working_folder(pets_csv, tmp_path, monkeypatch):
    # The first is imported as the child starts, and the others during the training.
    for module in ("socket", "random", "csv", "pandas"):
        Path(f"{module}.py").write_text("raise SystemExit('This is a script of the user.')")
    monkeypatch.syspath_prepend(tmp_path)
    TrainingProcess(TrainOptions(data=[pets_csv], out=RUN, steps=2)).run()
    assert load(RUN).classes_.tolist() == ["cat", "dog"]


def test_an_input_error_comes_back():
    with pytest.raises(InputError, match=r"missing\.csv"):
        TrainingProcess(TrainOptions(data=[Path("missing.csv")], out=RUN)).run()


def test_a_stop_ends_this_training_and_refuses_the_next(pets_csv):
    training = TrainingProcess(TrainOptions(data=[pets_csv], out=RUN, steps=ENDLESS))
    with ThreadPoolExecutor() as executor:
        running = executor.submit(training.run)
        try:
            wait_until(has_started)
        finally:
            training.stop()
    for attempt in (running.result, training.run):
        with pytest.raises(TrainingError, match="It was stopped"):
            attempt()


def test_the_child_does_not_outlive_a_killed_parent(pets_csv):
    with subprocess.Popen([sys.executable, "-c", PARENT]) as parent:
        try:
            wait_until(has_started)
            wait_until(lambda: not is_free())
        finally:
            parent.kill()
    wait_until(is_free)
