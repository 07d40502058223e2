"""What the command does with files, done from Python."""

import pickle

import pandas as pd
import pytest
from helpers import pets

import wcp
from wcp.workflows.train import TrainOptions, train


def quick(**parameters):
    return wcp.WCPClassifier(steps=20, random_state=0, **parameters)


def test_a_round_of_suggesting_training_and_filling(pets_csv, tmp_path):
    _, truth = pets()
    unfitted = quick(ignore="born, sound")
    sheet, page = wcp.write_suggestions(unfitted, pets_csv, tmp_path / "next.csv", count=4)
    rows = sheet.id.astype(int) - 100
    assert page is None
    assert len(rows) == 4
    assert rows.min() >= 6  # The first six rows have a label.
    sheet.assign(label=truth[rows]).to_csv(tmp_path / "next.csv", index=False)
    model = quick().fit(*wcp.read([pets_csv, tmp_path / "next.csv"]))
    assert model.n_unlabeled_ == 110
    assert model.evaluate(*wcp.read(tmp_path / "truth.csv"))["error"] == 0

    wcp.Predictions(model, pets_csv).fill(tmp_path / "filled.csv")
    assert pd.read_csv(tmp_path / "filled.csv").label.tolist() == truth.tolist()
    sure = wcp.Predictions(model, pets_csv, min_confidence=1, sheets=tmp_path / "next.csv")
    assert sure.fill(tmp_path / "sure.csv").dropna().to_dict() == {row: truth[row] for row in rows}


def test_training_prints_nothing_and_can_cross_to_another_process(pets_csv, tmp_path, capsys):
    options = TrainOptions(
        data=[pets_csv], out=tmp_path / "run", test=tmp_path / "truth.csv", steps=5
    )
    result = train(pickle.loads(pickle.dumps(options)))
    result = pickle.loads(pickle.dumps(result))
    assert capsys.readouterr().out == ""
    assert result.steps == 5
    assert result.test_metrics["rows"] == 120
    assert result.evidence.verdict() == wcp.load(tmp_path / "run").evidence_.verdict()
    with pytest.raises(wcp.InputError, match="already holds"):
        train(options)


def test_no_file_is_replaced_unasked(pets_csv, tmp_path):
    model = quick().fit(*wcp.read(pets_csv))
    predictions = wcp.Predictions(model, pets_csv)
    for write in (
        predictions.write,
        predictions.fill,
        lambda out, **options: wcp.write_suggestions(model, pets_csv, out, **options),
    ):
        with pytest.raises(wcp.InputError, match="already exists"):
            write(tmp_path / "truth.csv")
        with pytest.raises(wcp.InputError, match="is an input"):
            write(pets_csv, overwrite=True)
    with pytest.raises(wcp.InputError, match="needs photos"):
        predictions.sort_into(tmp_path / "sorted")


def test_sorting_photos(photos, image_encoder, tmp_path):
    model = quick(encoder=image_encoder).fit(*wcp.read(photos))
    assert wcp.Predictions(model, photos, min_confidence=1).sort_into(tmp_path / "sorted") == 30
    assert len(list((tmp_path / "sorted" / "unlabeled").iterdir())) == 24
