"""A table of mixed columns as a matrix of features."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import pets, png, reviews, stripes
from hypothesis import given, strategies as st

from wcp import InputError
from wcp.data.parsing.dates import read_dates
from wcp.data.parsing.numbers import NumberFormat
from wcp.encoders import NGRAM_FEATURES
from wcp.modalities import MODALITIES, Request, embedding, fit_modality, width_of

CPU = torch.device("cpu")


def features(table, fitted_on=None):
    modality = fit_modality(Request(table if fitted_on is None else fitted_on))
    inputs, _ = modality.encode(table, CPU)
    return inputs


def test_kinds_and_what_is_set_aside(caplog, text_encoder):
    table = pets()[0].drop(columns="label")
    table = table.assign(
        same=1, code=[f"x{i}" for i in table.id], chipped=table.id % 3 == 0, notes=reviews(120)[0]
    )
    table["notes"] += " " + table.code
    columns = fit_modality(Request(table, ignore=["WEIGHT"], encoder=text_encoder)).columns
    assert {column.name: column.kind for column in columns} == {
        "sound": "category",
        "born": "date",
        "chipped": "category",
        "notes": "text",
    }
    assert "identifier column(s): 'id', 'code'" in caplog.text
    assert "constant column(s): 'same'" in caplog.text


def test_short_titles_are_text_when_nothing_else_is_left(text_encoder):
    table = pd.DataFrame({"id": range(30), "title": [f"item {n}" for n in range(30)]})
    columns = fit_modality(Request(table, encoder=text_encoder)).columns
    assert [(column.name, column.kind) for column in columns] == [("title", "text")]


def test_columns_are_matched_by_name_and_new_values_are_no_error():
    table = pets()[0].drop(columns="label")
    shuffled = table[["born", "sound", "weight"]].rename(columns=str.upper).assign(extra=1)
    torch.testing.assert_close(features(shuffled, table), features(table))
    assert features(table.assign(sound="moo", weight=None), table).isfinite().all()
    with pytest.raises(InputError, match="no column 'weight'"):
        features(table.drop(columns="weight"), table)


def test_an_outlier_does_not_flatten_its_column_and_a_large_offset_loses_nothing():
    values = np.random.default_rng(0).normal(size=500)
    table = pd.DataFrame(
        {"plain": values, "outlier": np.append(values[:-1], 1e12), "offset": values + 1e12}
    )
    plain, outlier, offset = features(table)[:-1].T
    torch.testing.assert_close(outlier, plain, atol=0.03, rtol=0)
    torch.testing.assert_close(offset, plain, atol=1e-3, rtol=0)


def test_a_missing_number_is_flagged():
    inputs = features(pd.DataFrame({"a": ["1.5", "?", "3", "NA", None, "8"]}, dtype="string"))
    assert (inputs[:, 1] > 0).tolist() == [False, True, False, True, True, False]


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_grouped_numbers_read_back(cents, marks):
    spelled = [f"{c / 100:,.2f}".translate(str.maketrans(",.", marks)) for c in cents]
    _, numbers = NumberFormat.fit(pd.Series(spelled, dtype="string"), None)
    assert numbers.tolist() == pytest.approx([c / 100 for c in cents])


def test_embeddings_are_cached_by_content(text_encoder, monkeypatch):
    texts = pd.DataFrame({"text": reviews()[0]})
    modality = fit_modality(Request(texts, encoder=text_encoder))
    first, _ = modality.encode(texts, CPU)
    monkeypatch.setattr(embedding, "inference_encoder", None)
    assert torch.equal(modality.encode(texts[::-1], CPU)[0], first.flip(0))


def test_the_blocks_of_a_mixed_table_and_its_json(text_encoder):
    texts, _ = reviews(12)
    table = pd.DataFrame({"title": texts, "size": [np.nan, *range(11)], "body": texts[::-1]})
    table["size"] /= 2
    table["sound"] = ["purr", "bark", "moo"] * 4
    modality = fit_modality(Request(table, encoder=text_encoder))
    inputs, _ = modality.encode(table, CPU)
    width = inputs.shape[1]

    blocks = modality.blocks(width)
    assert [width_of(block) for block in blocks] == [2 + 3, 2 * 16, NGRAM_FEATURES]
    assert modality.features_by_column(width) == {
        "size": [0, 1],
        "sound": [2, 3, 4],
        "title and body": list(range(5, width)),
    }
    names = modality.name_embeddings(texts[:1], CPU)
    torch.testing.assert_close(names.meaning.vectors, inputs[:1, names.meaning.block])

    stored = json.loads(json.dumps(modality.to_json()))
    assert MODALITIES[stored["kind"]].from_json(stored) == modality


def test_the_warning_names_the_image_that_cannot_be_read(image_encoder, caplog, tmp_path):
    images, _ = stripes(3)
    paths = [tmp_path / f"{name}.png" for name in "abc"]
    for path, image in zip(paths, images, strict=True):
        path.write_bytes(png(image))
    table = pd.DataFrame({"front": paths, "back": [*paths[:2], tmp_path / "gone.png"]})
    _, rows = fit_modality(Request(table, encoder=image_encoder)).encode(table, CPU)
    assert rows.tolist() == [0, 1]
    assert f"Skipped the image {tmp_path / 'gone.png'}:" in caplog.text


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="limit is 20,000"):
        fit_modality(Request(np.zeros((2, 20_001))))


def test_principal_components_keep_their_proportions():
    rng = np.random.default_rng(0)
    sizes = np.geomspace(5, 1, 70)
    components = rng.normal(size=(5000, 70)) * sizes
    with_others = np.hstack([components, 1000 * rng.normal(size=(5000, 1))])
    spreads = features(with_others).std(0).numpy()
    np.testing.assert_allclose(spreads[:70] / spreads[0], sizes / sizes[0], rtol=0.1)
    assert spreads[70] == pytest.approx(spreads[0], rel=0.1)

    unrelated_units = features(components[:, rng.permutation(70)]).std(0)
    assert unrelated_units.max() < 1.15 * unrelated_units.min()


@pytest.mark.parametrize("first", range(3))
def test_dates_spelled_unlike_the_first(first):
    spellings = np.roll(["25/12/2024 18:00", "3 Feb 2024", "01/02/2024", "2024-01-02"], -first)
    days = np.roll([20082.75, 19756, 19754, 19724], -first)
    assert read_dates(pd.Series(spellings), None)[:, 0].tolist() == days.tolist()


def test_a_mistake_in_the_first_date_swaps_no_other():
    assert read_dates(pd.Series(["2024-13-01", "2024-01-02"]), None)[1, 0] == 19724


def read_alone_and_together(training, cells):
    modality = fit_modality(Request(pd.DataFrame(training, dtype="string")))
    column = modality.columns[0]
    cells = pd.Series(cells, dtype="string", name="x")
    together = column.numbers(cells)[:, 0].tolist()
    assert together == [column.numbers(cells[row : row + 1])[0, 0] for row in range(len(cells))]
    return together


@pytest.mark.parametrize(
    ("training", "expected"),
    [
        ({"x": ["1.200", "3.900"], "rate": ["6,5", "7"]}, [2782, 2.782]),
        ({"x": ["1,200.5", "3.25"]}, [2.782, 2782]),
        ({"x": ["40", "900"]}, [2.782, 2782]),
        ({"x": ["1", "9"]}, [2.782, 2.782]),
        ({"x": ["0.5", "700.25"]}, [2.782, 2.782]),
        ({"x": ["0,5", "700,25"]}, [2.782, 2.782]),
        ({"x": ["400,5", "900,25"]}, [2782, 2.782]),
    ],
)
def test_a_column_fixes_its_number_format_at_fit(training, expected):
    cells = ["2.782", "2,782", "6,5", "6.5", "1.234,5", "$1,234.5"]
    assert read_alone_and_together(training, cells) == [*expected, 6.5, 6.5, 1234.5, 1234.5]


DAYS = {"25/12/2024": 20082, "12/25/2024": 20082, "2024-01-02": 19724, "3 Feb 2024": 19756}


@given(st.permutations([*DAYS, "01/02/2024"]), st.booleans())
def test_a_column_fixes_its_date_order_at_fit(cells, day_first):
    training = ["13/01/2020", "14/01/2020"] if day_first else ["01/13/2020", "01/14/2020"]
    days = {**DAYS, "01/02/2024": 19754 if day_first else 19724}
    assert read_alone_and_together({"x": training}, cells) == [days[cell] for cell in cells]
