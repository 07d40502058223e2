"""No file of the user's is lost: not to a typo, a full disk, a kill or another process."""

import errno
import io
import itertools
import os
import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import pets, stripes
from PIL import Image

from wcp import InputError, Predictions, WCPClassifier, load, read, write_suggestions
from wcp.cli import main
from wcp.storage import run_files
from wcp.storage.cache import EmbeddingCache
from wcp.storage.files import write_file

TRAIN = "train d.csv --steps 2 --no-safeguard --method supervised --overwrite --out"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    table, _ = pets(12)
    images, truth = stripes(4)
    for folder in ("data", "album"):
        (home / folder).mkdir()
    for name in ("d.csv", "data/train.csv", "data/test.csv"):
        table.to_csv(home / name, index=False)
    table.to_excel(home / "d.xlsx", index=False)
    for number, image in enumerate(images):
        Image.fromarray(image).save(home / f"album/{number}.png")
    WCPClassifier(steps=2, random_state=1).fit(*read(home / "d.csv")).save(home / "run")
    WCPClassifier(steps=2, random_state=1).fit(images, truth).save(home / "photo-run")
    undecided = Predictions(load(home / "photo-run"), home / "album", min_confidence=1)
    undecided.sort_into(home / "sorted")
    for name in ("old.csv", "old.html", "old.xlsx", "old.parquet", "old.onnx", "old.onnx.json"):
        (home / name).write_text("the user's")
    return home


@pytest.fixture
def home(prepared, tmp_path, monkeypatch):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def fail_at(patch, count, failure):
    """Call `failure` in place of the `count`th flush or rename. Each write ends in both."""
    calls = itertools.count(1)

    def failing(real):
        return lambda *arguments: failure() if next(calls) == count else real(*arguments)

    patch.setattr(os, "fsync", failing(os.fsync))
    patch.setattr(os, "replace", failing(os.replace))


def full_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def run_only_once(patch, owner, name):
    """Make a slow function give its first result again, so that only the writing is repeated."""
    real = getattr(owner, name)
    results = []

    def remembered(*arguments, **options):
        if not results:
            results.append(real(*arguments, **options))
        return results[0]

    patch.setattr(owner, name, remembered)


def count_writes(monkeypatch, wcp, line):
    """Count the command's writes on a copy, so that the folder stays as it was."""
    renames = []
    real = os.replace
    with monkeypatch.context() as patch:
        patch.chdir(shutil.copytree(".", Path.cwd().with_name(f"{Path.cwd().name}-copy")))
        patch.setattr(os, "replace", lambda *paths: renames.append(real(*paths)))
        wcp(*line.split())
    return len(renames)


@pytest.mark.parametrize(
    "line",
    [
        f"{TRAIN} run",
        "predict run d.csv --overwrite --out old.csv",
        "predict run d.csv --overwrite --out old.parquet",
        "predict run d.xlsx --overwrite --fill --out old.xlsx",
        "suggest photo-run album --overwrite --out old.csv",
        "export run --overwrite --out old.onnx",
        "reproduce figure1 --out figures",
    ],
)
def test_a_failure_at_any_write_changes_nothing_and_ends_in_a_message(wcp, home, monkeypatch, line):
    import torch.onnx

    from wcp.report import fit_report as report

    run_only_once(monkeypatch, torch.onnx, "export")
    fitted = load("run").run_
    monkeypatch.setattr("wcp.estimators.base.fit_run", lambda *_, **__: fitted)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, to, dpi: to.write_text("png"))
    run_only_once(monkeypatch, report, "summarise_sample")
    before = contents()
    writes = count_writes(monkeypatch, wcp, line)
    assert writes
    for count in range(1, 2 * writes + 1):
        with monkeypatch.context() as patch:
            fail_at(patch, count, full_disk)
            assert "No space left" in wcp(*line.split(), code=1).err.splitlines()[-1]
        assert contents() == before


@pytest.mark.parametrize("count", [1, 2])
def test_a_failure_at_a_checkpoint_leaves_the_old_run(wcp, home, monkeypatch, count):
    before = contents()
    fail_at(monkeypatch, count, full_disk)
    assert "checkpoint-" in wcp(*TRAIN.split(), "run", "--checkpoint-every", 0, code=1).err
    assert contents() == before


def test_a_failure_at_any_write_of_a_sort_leaves_whole_photos_and_no_false_label(
    wcp, home, prepared, monkeypatch
):
    line = "predict photo-run album --overwrite --sort-into sorted"
    originals = set(contents("album").values())
    for count in range(1, 2 * count_writes(monkeypatch, wcp, line) + 1):
        shutil.rmtree("sorted")
        shutil.copytree(prepared / "sorted", "sorted")
        with monkeypatch.context() as patch:
            fail_at(patch, count, full_disk)
            assert "No space left" in wcp(*line.split(), code=1).err
        assert {path.read_bytes() for path in Path("sorted").glob("*/*")} == originals
        assert read("sorted")[1].count() == 0
        wcp(*line.split())
        folders = [path.parent.name for path in Path("sorted").glob("*/*")]
        assert len(folders) == 4
        assert set(folders) <= {"0", "1"}


def test_a_kill_at_any_write_leaves_the_old_run(home, monkeypatch):
    X, _ = read("d.csv")
    new = load("photo-run")
    new.run_.sheet_labels = {"r0123456789abcdef": "down"}
    before = load("run").predict_proba(X)
    for count in range(1, 7):
        shutil.copytree("run", f"run{count}")

        def kill(count=count):
            # The copy is the folder as it lies before any clearing up.
            shutil.copytree(f"run{count}", f"killed{count}")
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            fail_at(patch, count, kill)
            new.save(f"run{count}", overwrite=True)
        assert np.array_equal(load(f"killed{count}").predict_proba(X), before)
        new.save(f"killed{count}", overwrite=True)
        left = {path.name for path in contents(f"killed{count}")}
        assert left == {"run.json", "model.safetensors", "answers.json"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("suggest d.csv --out new/../d.csv", "is an input"),
        ("suggest d.csv --out link.csv", "is an input"),
        ("suggest d.csv --out hard.csv", "is an input"),
        ("suggest data --out data/train.csv", "is an input"),
        ("suggest data --out data/test.csv", "is an input"),
        ("suggest album --out old.html", "would replace"),
        ("predict photo-run album --out album/0.png", "is an input"),
        ("predict run d.csv --out run/run.json", "part of the run"),
        ("predict run d.csv --out run/answers.json", "part of the run"),
        ("export run --out run/model.safetensors", "part of the run"),
        ("export run --out run/run", "part of the run"),
        ("train d.csv --out mine", "not wcp's"),
    ],
)
def test_no_input_is_an_output(wcp, home, line, cause):
    Path("link.csv").symlink_to("d.csv")
    Path("hard.csv").hardlink_to("d.csv")
    write_file(Path("mine/metrics.jsonl"), '{"accuracy": 1}')
    before = contents()
    assert cause in wcp(*line.split(), "--overwrite", code=1).err
    assert contents() == before


def test_nor_from_python(home):
    model = load("run")
    before = contents()
    for path in ("d.csv", "new/../run/model.safetensors"):
        for write in (model.export, lambda path: model.report(path, *read("d.csv"))):
            with pytest.raises(InputError, match="Name another"):
                write(path)
    with pytest.raises(InputError, match="is an input"):
        write_suggestions(model, "data", "data/train.csv", overwrite=True)
    assert contents() == before


def test_only_what_wcp_wrote_is_deleted(wcp, home):
    mine = {Path("run/checkpoint-epoch40.safetensors"): b"mine", Path("run/answers.json"): b"[1]"}
    for path, content in mine.items():
        path.write_bytes(content)
    wcp(*TRAIN.split(), "run", "--checkpoint-every", 0)
    assert mine.items() < contents("run").items()
    assert len(contents("run")) == len(mine) + 4


def test_a_second_training_into_one_folder_is_refused(wcp, home):
    claim = run_files.locked(Path("new"))
    with ThreadPoolExecutor(1) as other:
        other.submit(claim.__enter__).result()
        assert "Another training" in wcp(*TRAIN.split(), "new", code=1).err
        other.submit(claim.__exit__, None, None, None).result()
    assert not Path("new").exists()


def test_a_replaced_file_keeps_its_permissions_and_its_link(wcp, home):
    Path("old.csv").chmod(0o640)
    Path("link.csv").symlink_to("old.csv")
    wcp("predict", "run", "d.csv", "--out", "link.csv", "--overwrite")
    assert Path("link.csv").is_symlink()
    assert Path("old.csv").stat().st_mode & 0o777 == 0o640
    assert len(pd.read_csv("old.csv")) == 12


def test_a_damaged_cache_costs_only_time(tmp_path, monkeypatch):
    def found_after_adding():
        cache = EmbeddingCache()
        before = list(cache.find([b"key"]))
        cache.add({b"key": np.ones(2, np.float32)})
        cache.close()
        return before

    monkeypatch.setenv("WCP_CACHE", str(tmp_path))
    path = tmp_path / "embeddings.sqlite"
    path.write_text("damaged" * 100)
    assert [found_after_adding() for _ in range(3)] == [[], [], [b"key"]]
    with sqlite3.connect(path) as database:
        database.execute("UPDATE checked_vectors SET vector = zeroblob(8)")
    database.close()
    assert found_after_adding() == []
    monkeypatch.setenv("WCP_CACHE", str(path / "no folder"))
    assert found_after_adding() == []


def test_output_in_a_narrow_encoding_does_not_crash(home, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        main(["predict", "run", "d.csv", "--out", "猫.csv"])
    assert b"\\u732b.csv" in sys.stdout.buffer.getvalue()
