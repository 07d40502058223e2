"""A new kind of column takes one class and one entry in `COLUMNS`, from outside the package."""

import json
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import wcp
from wcp.modalities.columns import COLUMNS, NumericColumn

COLOUR = r"#[0-9a-f]{6}"
LABELS = 40


@dataclass
class ColourColumn(NumericColumn):
    """Colours such as #ff8800, as their red, green and blue, relative to the brightest seen."""

    kind = "colour"

    brightest: float = 1.0

    @classmethod
    def recognises(cls, profile):
        return not profile.has_plain_numbers and profile.texts.str.fullmatch(COLOUR).all()

    def fit_format(self, cells, context):
        self.brightest = float(np.nanmax(channels(cells)))
        return self.numbers(cells)

    def numbers(self, cells):
        return channels(cells) / self.brightest

    @property
    def number_names(self):
        return [f"{self.name}: {channel}" for channel in ("red", "green", "blue")]


def channels(cells):
    rows = [[np.nan] * 3 if pd.isna(cell) else list(bytes.fromhex(cell[1:])) for cell in cells]
    return np.array(rows, dtype=float)


def paints(seed, rows=200):
    """Give a table in which only the colour says whether a paint is warm, and the truth."""
    rng = np.random.default_rng(seed)
    is_warm = rng.random(rows) < 0.5
    colours = rng.integers(100, size=(rows, 3), dtype=np.uint8)
    colours[is_warm, 0] += 120
    colours[~is_warm, 2] += 120
    table = pd.DataFrame(
        {
            "shade": [f"#{colour.tobytes().hex()}" for colour in colours],
            "litres": rng.uniform(1, 5, rows),
        }
    )
    return table, np.where(is_warm, "warm", "cool")


def fit_paints():
    table, truth = paints(seed=0)
    labels = np.where(np.arange(len(truth)) < LABELS, truth, None)
    return wcp.WCPClassifier(steps=20, random_state=0).fit(table, labels)


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(COLUMNS, ColourColumn.kind, ColourColumn)
        return fit_paints()


def test_a_model_learns_from_it_and_cannot_without_it(model):
    table, truth = paints(seed=1)
    assert [column.kind for column in model.run_.modality.columns] == ["colour", "number"]
    assert model.score(table, truth) > 0.95
    assert fit_paints().score(table, truth) < 0.65


def test_it_wins_over_a_built_in_kind(monkeypatch):
    monkeypatch.setitem(COLUMNS, ColourColumn.kind, ColourColumn)
    table, truth = paints(seed=0, rows=LABELS)
    model = wcp.WCPClassifier(steps=2).fit(table.astype({"shade": "category"}), truth)
    assert model.run_.modality.columns[0].kind == "colour"


def test_a_saved_run_predicts_the_same(model, monkeypatch, tmp_path):
    table, _ = paints(seed=1)
    table.loc[0, "shade"] = None
    model.save(tmp_path / "run")
    with pytest.raises(wcp.InputError, match="column of the kind 'colour'"):
        wcp.load(tmp_path / "run")

    monkeypatch.setitem(COLUMNS, ColourColumn.kind, ColourColumn)
    loaded = wcp.load(tmp_path / "run")
    assert loaded.run_.modality.columns == model.run_.modality.columns
    np.testing.assert_allclose(loaded.predict_proba(table), model.predict_proba(table), atol=1e-6)


def test_an_export_predicts_the_same(model, tmp_path):
    table, _ = paints(seed=1)
    model.export(tmp_path / "model.onnx")
    inputs = json.loads((tmp_path / "model.onnx.json").read_text())["inputs"]
    assert inputs["numbers"]["columns"] == ["shade: red", "shade: green", "shade: blue", "litres"]

    shade = model.run_.modality.columns[0]
    numbers = np.column_stack([shade.numbers(table.shade), table.litres])
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (probabilities,) = session.run(None, {"numbers": numbers})
    np.testing.assert_allclose(probabilities, model.predict_proba(table), atol=1e-4)
