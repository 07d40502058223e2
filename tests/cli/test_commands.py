import errno
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
from helpers import pets, write_shards

from wcp import InputError, TrainingError
from wcp.data.formats.tables import open_table

QUICK = ["--steps", 20]


def test_demo_halves_the_error(wcp):
    logistic, supervised, ours = map(float, re.findall(r"([\d.]+)% error", wcp("demo").out))
    assert ours <= min(logistic, supervised) / 2


def test_train_predict_evaluate(wcp, pets_csv):
    trained = wcp("train", pets_csv, "--out", "run", "--test", "truth.csv", "--tensorboard", *QUICK)
    assert "6 labeled rows in 2 classes, and 114 unlabeled" in trained.err
    assert {path.name for path in Path("run").iterdir()} == {
        "run.json",
        "model.safetensors",
        "report.html",
        "metrics.jsonl",
        "tensorboard",
    }
    assert b"training/loss" in next(Path("run/tensorboard").iterdir()).read_bytes()
    assert "Results on the test data" in Path("run/report.html").read_text("utf-8")
    assert json.loads(wcp("evaluate", "run", "truth.csv", "--json").out)["error"] == 0
    assert "Balanced accuracy: 100" in wcp("evaluate", "run", "truth.csv").out

    wcp("predict", "run", pets_csv, "--out", "out.csv", "--probabilities")
    out = pd.read_csv("out.csv")
    table, truth = pets()
    results = ["prediction", "confidence", "probability_cat", "probability_dog"]
    assert list(out) == [*table, *results, "wcp_novel", "wcp_check"]
    assert out.id.tolist() == table.id.tolist()
    assert out.prediction.tolist() == truth.tolist()
    wcp("export", "run", "--out", "model.onnx")
    assert json.loads(Path("model.onnx.json").read_text())["classes"] == ["cat", "dog"]


def test_fill_keeps_the_sheet_as_it_was(wcp):
    table, truth = pets(labels=20)
    # This label is wrong, but it was given and must stay.
    table.loc[0, "label"] = "dog"
    truth[0] = "dog"
    options = {"index": False, "sep": ";", "decimal": ","}
    table.fillna({"label": "?"}).to_csv("sheet.csv", **options)
    assert "--unlabeled=?" in wcp("train", "sheet.csv", "--out", "run", code=1).err
    wcp("train", "sheet.csv", "--out", "run", "--unlabeled", "?", *QUICK)
    assert "labeled dog; looks like cat" in Path("run/report.html").read_text("utf-8")
    wcp("predict", "run", "sheet.csv", "--fill", "--out", "filled.csv")
    assert Path("filled.csv").read_text() == table.assign(label=truth).to_csv(**options)
    wcp("predict", "run", "sheet.csv", "--fill", "--min-confidence", 1, "--out", "sure.xlsx")
    assert open_table(Path("sure.xlsx")).table.label.count() == 20


def test_shards_with_hidden_labels_and_chosen_searches(wcp, tmp_path):
    shards = write_shards(tmp_path / "shards")
    choices = ["--method=wcp", "--search=power:2", "--mask=spectral", "--set=epsilon=5%"]
    trained = wcp("train", shards, "--labels", 10, "--out", "run", *choices, *QUICK)
    assert "10 labeled rows" in trained.err
    assert json.loads(wcp("evaluate", "run", shards, "--json").out)["error"] < 0.2
    wcp("predict", "run", shards, "--out", "out.csv")
    assert pd.read_csv("out.csv").img[59] == "row 60"


def test_photos_with_an_unreadable_one(wcp, photos, image_encoder):
    (photos / "broken.jpg").write_text("not an image")
    trained = wcp("train", photos, "--out", "run", "--encoder", image_encoder, *QUICK)
    assert "Skipped the image" in trained.err
    assert "A worst-case perturbation" in Path("run/report.html").read_text("utf-8")
    for again in ([], ["--overwrite"]):
        wcp("predict", "run", photos, "--out", "out.csv", "--sort-into", "sorted", *again)
    out = pd.read_csv("out.csv", index_col="path")
    assert out.index[out.prediction.isna()].tolist() == ["broken.jpg"]
    copies = list(Path("sorted").glob("*/*"))
    assert len(copies) == 30
    assert sum(copy.stem.endswith(copy.parent.name) for copy in copies) >= 24


def test_a_table_of_paths_a_second_folder_and_an_own_model(wcp, photos):
    Path("loose").mkdir()
    for path in photos.glob("*.PNG"):
        path.rename(Path("loose") / path.name)
    labeled = [
        (f"photos\\{p.parent.name}\\{p.name}", f"../{p.parent.name}") for p in photos.glob("*/*")
    ]
    pd.DataFrame(labeled, columns=["file", "kind"]).to_csv("paths.csv", index=False)
    own = ["--model", "helpers:own_network"]
    trained = wcp("train", "paths.csv", "loose", "--target", "kind", "--out", "run", *own, *QUICK)
    assert "24 unlabeled" in trained.err
    wcp("predict", "run", "loose", "--sort-into", "sorted", *own)
    assert len(list(Path("sorted").glob("*/*.PNG"))) == 24  # The class's "../" led nowhere.


def test_a_round_of_suggestions_from_no_labels_at_all(wcp):
    table, truth = pets()
    table.drop(columns="label").to_csv("pool.csv", index=False)

    def fill_in(name):
        sheet = pd.read_csv(name)
        labeled = sheet.assign(label=truth[sheet.id - 100])
        labeled.sort_values("weight").to_csv(name, index=False, sep=";")
        return set(sheet.id)

    wcp("suggest", "pool.csv", "--count", 6, "--out", "first.csv")
    first = fill_in("first.csv")
    wcp("train", "pool.csv", "first.csv", "--out", "run", *QUICK)
    wcp("suggest", "run", "pool.csv", "first.csv", "--count", 5, "--out", "next.csv")
    assert not first & fill_in("next.csv")
    trained = wcp("train", "pool.csv", "first.csv", "next.csv", "--out", "again", *QUICK)
    assert "11 labeled rows in 2 classes, and 109 unlabeled" in trained.err
    assert "already exists" in wcp("suggest", "run", "pool.csv", "--out", "next.csv", code=1).err


def test_suggested_photos_come_with_a_page(wcp, photos, image_encoder):
    wcp("suggest", photos, "--encoder", image_encoder, "--count", 4, "--out", "next.csv")
    assert Path("next.html").read_text("utf-8").count("data:image/jpeg") == 4
    assert not pd.read_csv("next.csv").path.str.contains("/").any()  # None is from a class folder.


def test_users_text_stays_text(wcp):
    table, truth = pets(labels=10)
    names = {"cat": "<script>alert(1)</script>\x1b[31m[bold]", "dog": "=cmd|calc"}
    table = table.assign(label=table.label.map(names), sound="<img src=x>" + table.sound)
    table.to_csv("t.csv", index=False)
    wcp("train", "t.csv", "--out", "run", *QUICK)
    assert "\\x1b[31m[bold]" in wcp("evaluate", "run", "t.csv").out

    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(Path("run/report.html").read_text("utf-8"))
    assert "table" in tags
    assert not tags & {"script", "img", "link"}
    wcp("predict", "run", "t.csv", "--out", "out.csv")
    assert set(pd.read_csv("out.csv").prediction[truth == "dog"]) == {"'=cmd|calc"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "nothing.csv", "--out", "run"], "no file or folder"),
        (["train", "pets.csv", "--target", "lable", "--out", "run"], "Did you mean 'label'"),
        (["train", "pets.csv", "--out", "pets.csv/run"], "Cannot write"),
        (["train", "pets.csv", "--out", "run", "--method", "wpc"], "no method"),
        (["train", "pets.csv", "--out", "run", "--labels", 1], "Cannot keep 1"),
        (["train", "pets.csv", "--out", "run", "--time", "soon"], "length of time"),
        (["train", "pets.csv", "--out", "run", "--set", "weight=1e39"], "diverged"),
        (["predict", "run", "pets.csv", "--out", "out.csv"], "not a finished run"),
        (["predict", "run", "pets.csv", "--out", "pets.csv", "--overwrite"], "is an input"),
        (["reproduce", "table9", "--out", "out"], "no experiment"),
    ],
)
def test_a_mistake_ends_in_one_line(wcp, pets_csv, arguments, cause):
    assert re.match(f"Error: .*{cause}", wcp(*arguments, code=1).err.splitlines()[-1])


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--set=epsilon", "NAME=VALUE"),
        ("--set=epsilon=abc%", "not a percentage"),
        ("--set=epsilon=-5%", "epsilon"),
        ("--set=epsilon=-1", "epsilon"),
        ("--set=epsilon=abc", "'wcp'"),
        ("--set=weight=abc", "must be a number"),
        ("--set=input=x", "input names 'x'"),
        ("--set=epsilom=1", "epsilom"),
        ("--search=best", "search"),
        ("--search=power:many", "search"),
        ("--mask=best", "mask"),
        ("--method=nowhere:Method", "nowhere"),
        ("--device=abacus", "abacus"),
    ],
)
def test_a_bad_training_option_ends_in_one_line(wcp, pets_csv, option, cause):
    failed = wcp("train", pets_csv, "--out", "run", "--no-safeguard", *QUICK, option, code=1)
    assert re.match(f"Error: .*{cause}", failed.err.splitlines()[-1])


def make_training_raise(monkeypatch, error):
    def train(options):
        raise error

    monkeypatch.setattr("wcp.workflows.train.train", train)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (InputError("Two\nlines."), "Two lines."),
        (TrainingError("It diverged."), "It diverged."),
        (OSError(errno.ENOSPC, "No space left"), "No space left"),
        (MemoryError(), "MemoryError"),
    ],
)
def test_an_error_that_the_user_can_mend_has_no_traceback(wcp, monkeypatch, error, message):
    make_training_raise(monkeypatch, error)
    assert wcp("train", "pets.csv", "--out", "run", code=1).err == f"Error: {message}\n"
    monkeypatch.setenv("WCP_TRACEBACK", "1")
    with pytest.raises(type(error)):
        wcp("train", "pets.csv", "--out", "run")


@pytest.mark.parametrize("kind", [ValueError, RuntimeError])
def test_a_bug_is_not_shown_as_the_users_error(wcp, monkeypatch, kind):
    make_training_raise(monkeypatch, kind("a bug"))
    with pytest.raises(kind, match="a bug"):
        wcp("train", "pets.csv", "--out", "run")


def test_a_finished_run_is_kept(wcp, pets_csv):
    wcp("train", pets_csv, "--out", "run", *QUICK)
    before = Path("run/model.safetensors").read_bytes()
    assert "--overwrite" in wcp("train", pets_csv, "--out", "run", code=1).err
    assert "already finished" in wcp("train", pets_csv, "--out", "run", "--resume").out
    wcp("train", pets_csv, "--out", "run", "--overwrite", "--set", "weight=1e39", code=1)
    assert Path("run/model.safetensors").read_bytes() == before


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_weights(wcp, pets_csv, stop):
    train = ["train", str(pets_csv), "--steps", "150"]
    command = [sys.executable, "-m", "wcp", *train, "--out", "run", "--checkpoint-every", "0.1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not list(Path("run").glob("checkpoint-*")) and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.15)
        process.send_signal(stop)
        assert ("--resume" in process.communicate()[1]) == (stop != signal.SIGKILL)
    assert "unfinished" in wcp(*train, "--out", "run", code=1).err
    reseeded = wcp(*train, "--out", "run", "--resume", "--seed", 1, code=1)
    assert "different random_state" in reseeded.err
    wcp(*train, "--out", "run", "--resume")
    wcp(*train, "--out", "whole")
    resumed = Path("run/model.safetensors").read_bytes()
    assert resumed == Path("whole/model.safetensors").read_bytes()


def test_no_prediction_replaces_an_annotation(wcp, pets_csv):
    wcp("suggest", pets_csv, "--count", 3, "--out", "next.csv")
    sheet = pd.read_csv("next.csv")
    _, truth = pets()
    contrary = [{"cat": "dog", "dog": "cat"}[kind] for kind in truth[sheet.id - 100]]
    sheet.assign(label=contrary).to_csv("next.csv", index=False)
    wcp("train", pets_csv, "next.csv", "--out", "run", *QUICK)
    wcp("predict", "run", pets_csv, "--fill", "--min-confidence", 1, "--out", "filled.csv")
    filled = pd.read_csv("filled.csv", index_col="id").label
    assert filled.count() == 9
    assert filled[sheet.id].tolist() == contrary
    wcp("suggest", "run", pets_csv, "--count", 500, "--out", "rest.csv")
    assert len(pd.read_csv("rest.csv")) == 111

    wcp("train", pets_csv, "--out", "run", "--overwrite", *QUICK)
    wcp("predict", "run", pets_csv, "--fill", "--min-confidence", 1, "--out", "again.csv")
    assert pd.read_csv("again.csv").label.count() == 9


def test_an_annotation_follows_its_photo_and_not_its_name(wcp, photos, image_encoder):
    encoder = ["--encoder", image_encoder]
    wcp("suggest", photos, *encoder, "--count", 1, "--out", "next.csv")
    sheet = pd.read_csv("next.csv")
    sheet.assign(label="down").to_csv("next.csv", index=False)
    (photos / sheet.path[0]).rename(photos / "moved.png")
    next(photos.glob("*.PNG")).rename(photos / sheet.path[0])
    wcp("train", photos, "next.csv", "--out", "run", *encoder, *QUICK)
    wcp("predict", "run", photos, "--min-confidence", 1, "--sort-into", "sorted")
    assert Path("sorted/down/moved.png").exists()
    assert Path("sorted/unlabeled", sheet.path[0]).exists()


def test_sorting_again_leaves_no_photo_in_two_classes(wcp, photos, image_encoder):
    wcp("train", photos, "--out", "run", "--encoder", image_encoder, *QUICK)
    sort = ["predict", "run", photos, "--sort-into"]
    assert "outside it" in wcp(*sort, photos / "sorted", code=1).err
    wcp(*sort, "sorted", "--min-confidence", 1)
    shutil.copytree("sorted/unlabeled", "sorted/backup")
    Path("sorted/unlabeled/notes.txt").touch()
    assert "24 of these photos" in wcp(*sort, "sorted", code=1).err
    wcp(*sort, "sorted", "--overwrite")
    counts = Counter(path.parent.name for path in Path("sorted").glob("*/*"))
    assert counts["across"] + counts["down"] == 30
    assert counts["unlabeled"] == 1
    assert counts["backup"] == 24


@pytest.mark.parametrize(
    "line",
    [
        "train nothing.csv --out run",
        "train . --out run --time soon",
        "train . --out file/run",
        "predict run . --out out.csv",
        "evaluate run .",
        "suggest nothing.csv --out next.csv",
        "export run --out model.onnx",
    ],
)
def test_a_mistake_is_caught_before_any_heavy_import(tmp_path, line):
    (tmp_path / "file").touch()
    command = [sys.executable, "-X", "importtime", "-m", "wcp", *line.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.splitlines()[-1].startswith("Error:")
    assert not re.search(r"\b(numpy|torch)\b", done.stderr)


def test_training_ends_without_noise_from_its_libraries(tmp_path, pets_csv):
    command = [sys.executable, "-m", "wcp", "train", pets_csv, "--steps", "2", "--out", "run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not re.search("leak|Warning", done.stderr)
