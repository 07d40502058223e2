"""What the command does with files, done from Python."""

import pandas as pd
import pytest
from helpers import pets

import wcp


def quick(**parameters):
    return wcp.WCPClassifier(steps=20, random_state=0, **parameters)


def test_a_round_of_suggesting_training_and_filling(pets_csv, tmp_path):
    _, truth = pets()
    sheet, page = wcp.write_suggestions(
        quick(ignore="born, sound"), pets_csv, tmp_path / "next.csv", 4
    )
    rows = sheet.id.astype(int) - 100
    assert (page, len(rows), rows.min() >= 6) == (None, 4, True)
    sheet.assign(label=truth[rows]).to_csv(tmp_path / "next.csv", index=False)
    model = quick().fit(*wcp.read([pets_csv, tmp_path / "next.csv"]))
    assert model.n_unlabeled_ == 110
    assert model.evaluate(*wcp.read(tmp_path / "truth.csv"))["error"] == 0

    wcp.Predictions(model, pets_csv).fill(tmp_path / "filled.csv")
    assert pd.read_csv(tmp_path / "filled.csv").label.tolist() == truth.tolist()
    sure = wcp.Predictions(model, pets_csv, min_confidence=1, sheets=tmp_path / "next.csv")
    assert sure.fill(tmp_path / "sure.csv").dropna().to_dict() == {row: truth[row] for row in rows}


def test_no_file_is_replaced_unasked(pets_csv, tmp_path):
    model = quick().fit(*wcp.read(pets_csv))
    predictions = wcp.Predictions(model, pets_csv)
    for write in (
        predictions.write,
        predictions.fill,
        lambda out, **how: wcp.write_suggestions(model, pets_csv, out, **how),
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
