import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs

import wcp

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def run(tmp_path):
    return Path(shutil.copytree(FIXTURES / "format-1-table", tmp_path / "moved"))


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.iterdir()))
def test_every_format_opens_and_predicts_as_it_did_even_if_saved_again(name, tmp_path):
    """These runs are never regenerated: every later version must open them."""
    expected = json.loads((FIXTURES / name / "expected.json").read_text())
    X = pd.DataFrame(expected["X"]) if "table" in name else np.array(expected["X"], np.uint8)
    wcp.load(FIXTURES / name).save(tmp_path)
    for model in map(wcp.load, (FIXTURES / name, tmp_path)):
        np.testing.assert_allclose(model.predict_proba(X), expected["probabilities"], atol=1e-4)
        assert model.predict(X).tolist() == expected["predictions"]


def edit(run, **changes):
    description = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(description | changes))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda run: edit(run, format=4), "Upgrade wcp"),
        (lambda run: edit(run, design={}), "damaged"),
        (lambda run: edit(run, design={"kind": "transformer"}), "'transformer'.*Upgrade wcp"),
        (lambda run: (run / "run.json").write_text("{"), "damaged"),
        (lambda run: (run / "run.json").unlink(), "not a finished run"),
        (lambda run: (run / "model.safetensors").write_bytes(b"short"), "damaged"),
        (lambda run: (run / "model.safetensors").unlink(), "damaged"),
    ],
)
def test_a_bad_run_gets_a_clear_message(run, harm, message):
    harm(run)
    with pytest.raises(wcp.InputError, match=message):
        wcp.load(run)


def test_keys_that_earlier_runs_lack_or_have_in_excess_are_migrated(tmp_path):
    run = Path(shutil.copytree(FIXTURES / "format-2-table", tmp_path / "run"))
    stored = json.loads((run / "run.json").read_text())
    edit(run, evidence=stored["evidence"] | {"kind": "classes"})
    wcp.load(run).save(tmp_path / "again")
    saved = json.loads((tmp_path / "again" / "run.json").read_text())
    assert saved["evidence"] == stored["evidence"]
    assert saved["experts"]["network"] == stored["experts"]["network"] | {"floor": 0.002}


def test_names_of_code_in_a_run_are_never_used(run):
    edit(run, parameters={"method": "os:abort", "model": "os:abort", "checkpoints": "/"})
    parameters = wcp.load(run).get_params()
    assert [parameters[name] for name in ("method", "model", "checkpoints")] == [None] * 3


def test_saving_replaces_a_run_only_when_asked(run):
    model = wcp.load(run)
    with pytest.raises(FileExistsError):
        model.save(run)
    model.save(run, overwrite=True)
    assert wcp.load(run).evidence_ == model.evidence_


@pytest.mark.parametrize("weights", [["4,125", "3,5"], ["4.125", "3.5"], ["4,125"], ["4.125"]])
def test_format_1_finds_the_decimal_mark_in_each_table(run, weights):
    table = pd.DataFrame({"weight": weights, "sound": "purr", "born": "2021-03-04"})
    model = wcp.load(run)
    assert np.array_equal(
        model.predict_proba(table)[0], model.predict_proba(table.assign(weight=4.125))[0]
    )


def test_format_1_keeps_its_annotations(run, tmp_path):
    (run / "answers.json").write_text('{"r0123": "dog"}')
    wcp.load(run).save(tmp_path / "again")
    assert wcp.load(tmp_path / "again").run_.sheet_labels == {"r0123": "dog"}


def test_held_out_predictions_survive_saving(tmp_path):
    X, y, _ = blobs(labels=10)
    y[0] = 1
    model = wcp.WCPClassifier(steps=20, random_state=0).fit(X, y)
    model.save(tmp_path)
    loaded = wcp.load(tmp_path)
    assert loaded.held_out_.index.tolist() == list(range(30))
    pd.testing.assert_frame_equal(loaded.held_out_, model.held_out_)
    for rows, doubted in ((slice(None), True), (slice(3, 20), False)):
        assert loaded.report(tmp_path / "page.html", X[rows], y[rows])["rows"] == 30
        assert ("labeled 1; looks like 0" in (tmp_path / "page.html").read_text("utf-8")) == doubted


def test_a_checkpoint_under_other_folds_is_not_resumed(tmp_path, monkeypatch, caplog):
    X, y, _ = blobs()
    model = wcp.WCPClassifier(steps=20, random_state=0, checkpoints=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("wcp.ensemble.pool._MOST_HELD_OUT", 6)
        model.fit(X, y)
    resumed = model.fit(X, y).predict_proba(X)
    assert "starts again" in caplog.text
    assert np.array_equal(resumed, model.set_params(checkpoints=None).fit(X, y).predict_proba(X))
