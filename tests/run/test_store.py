import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wcp

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def run(tmp_path):
    return Path(shutil.copytree(FIXTURES / "format-1-table", tmp_path / "moved"))


@pytest.mark.parametrize("name", ["format-1-table", "format-1-images"])
def test_format_1_opens_and_predicts_as_it_did(name):
    """These runs are never regenerated: every later version must open them."""
    expected = json.loads((FIXTURES / name / "expected.json").read_text())
    X = pd.DataFrame(expected["X"]) if "table" in name else np.array(expected["X"], np.uint8)
    model = wcp.load(FIXTURES / name)
    np.testing.assert_allclose(model.predict_proba(X), expected["probabilities"], atol=1e-4)
    assert model.predict(X).tolist() == expected["predictions"]


def edit(run, **changes):
    description = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(description | changes))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda run: edit(run, format=2), "Upgrade wcp"),
        (lambda run: edit(run, design={}), "damaged"),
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
