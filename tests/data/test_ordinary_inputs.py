"""Inputs as people have them are read as what they are."""

import tracemalloc
from datetime import UTC, datetime, time
from unittest.mock import Mock

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tifffile
import torch
import xlsxwriter
from helpers import pets
from hypothesis import given, settings, strategies as st
from PIL import Image

import wcp
from wcp.data import examples
from wcp.data.examples import as_examples
from wcp.data.formats.tables import open_table, write_table
from wcp.modalities import Request, fit_modality

CPU = torch.device("cpu")
MINUTES = np.random.default_rng(0).integers(0, 1440, 30)


def features(X, later=None):
    modality = fit_modality(Request(as_examples(X)))
    return modality.encode(as_examples(X if later is None else later), CPU)[0]


@pytest.mark.parametrize(
    ("label", "saved", "named"),
    [
        ("€5", "utf-8", None),
        ("−3", "utf-8", None),
        ("€5", "cp1252", None),
        ("кот", "utf-16", None),
        ("кот", "cp1251", "cp1251"),
        ("кот", "utf-8", "cp1251"),
        ("猫", "shift_jis", "shift_jis"),
        ("é", "utf-16-le", "utf-16-le"),
    ],
)
def test_encodings(tmp_path, label, saved, named):
    (tmp_path / "t.csv").write_text(f"size,label\n1,{label}\n2,x\n", saved)
    assert wcp.read(tmp_path / "t.csv", encoding=named)[1].tolist() == [label, "x"]


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame, pl.LazyFrame])
def test_any_dataframe_goes_by_name(make):
    columns = {"mass": MINUTES.tolist(), "age": np.sqrt(MINUTES[::-1]).tolist()}
    reordered = make(dict(reversed(columns.items())))
    assert torch.equal(features(make(columns), reordered), features(pd.DataFrame(columns)))


@pytest.mark.parametrize(
    "from_minutes",
    [
        lambda m: pd.Timedelta(minutes=m),
        lambda m: str(pd.Timedelta(minutes=m)),
        lambda m: time(m // 60, m % 60),
        lambda m: f"{m // 60:02}:{m % 60:02}",
        lambda m: time(m // 60, m % 60).strftime("%I:%M %p"),
        lambda m: f"{m // 60}h {m % 60}m",
        lambda m: f"PT{m}M",
    ],
)
def test_durations_and_clock_times_are_quantities(from_minutes):
    spelled = pd.DataFrame({"when": [from_minutes(m) for m in MINUTES.tolist()]})
    torch.testing.assert_close(features(spelled), features(pd.DataFrame({"when": MINUTES})))


@pytest.mark.parametrize("pattern", ["{}", "${}", "{} min"])
def test_digits_of_another_script_are_numbers(pattern):
    arabic = str.maketrans("0123456789", "٠١٢٣٤٥٦٧٨٩")
    cells = [pattern.format(m % 900).translate(arabic) for m in MINUTES.tolist()]
    expected = features(pd.DataFrame({"size": MINUTES % 900}))
    torch.testing.assert_close(features(pd.DataFrame({"size": cells})), expected)


def test_a_timestamps_hour_is_a_quantity():
    stamps = pd.Timestamp("2024-01-01", tz="Etc/GMT-2") + pd.to_timedelta(MINUTES, "min")
    for column in (stamps, stamps.astype(str), stamps.tz_localize(None)):
        hours = features(pd.DataFrame({"when": column}))[:, -1:]
        torch.testing.assert_close(hours, features(pd.DataFrame({"when": MINUTES})))


def test_serials_match_the_dates_spelled_out():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(MINUTES, "D")
    spelled = pd.DataFrame({"date": days.astype(str)})
    serials = pd.DataFrame({"date": MINUTES + 43831})
    for first, later in ((spelled, serials), (serials, spelled), (serials, serials.astype(str))):
        torch.testing.assert_close(features(first, later), features(spelled))


@pytest.mark.parametrize("cell", [np.array, list, lambda row: str(row.tolist()), str])
def test_vectors_are_numbers_even_if_the_first_is_missing(cell):
    rows = np.random.default_rng(0).normal(size=(30, 3)).round(3)
    column = pd.DataFrame({"vector": [None, *map(cell, rows[1:])]})
    rows[0] = np.nan
    torch.testing.assert_close(features(column), features(rows))
    torch.testing.assert_close(features([None, *rows[1:].tolist()]), features(rows))


def test_a_list_of_texts_may_start_with_a_blank():
    assert as_examples([None, "a text"]).shape == (2, 1)


@pytest.mark.parametrize(
    ("black", "white", "kind"), [(0, 4095, "u2"), (3, 108, "u2"), (-1000, -100, "i4"), (0, 9, "f4")]
)
@pytest.mark.parametrize("bands", [1, 3, 4])
def test_deep_images_keep_their_contrast_on_one_scale(tmp_path, black, white, kind, bands):
    ramp = np.linspace(0, 1, 16).reshape(4, 4, 1).repeat(bands, 2)
    paths = [str(tmp_path / name) for name in ("bright.tif", "dim.tif")]
    layout = {"photometric": "rgb", "extrasamples": [0] * (bands - 3)} if bands > 1 else {}
    for path, share in zip(paths, (1, 0.5), strict=True):
        values = (black + share * ramp * (white - black)).astype(kind)
        tifffile.imwrite(path, values.squeeze(), **layout)
    np.testing.assert_allclose(features(paths), [255 * ramp, 127.5 * ramp], atol=3)
    assert torch.equal(features(paths, paths[1:])[0], features(paths)[1])


def test_a_fourth_band_is_transparency_only_where_the_file_says_so():
    images = np.zeros((2, 4, 4, 4), np.uint8)
    images[..., 0] = 50
    assert np.array_equal(features(images), images)
    assert (features([Image.fromarray(image) for image in images]) == 255).all()


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        for name, rows in {"Data": 4, "Small": 2, "Lookup": 50}.items():
            sheet = book.add_worksheet(name)
            sheet.write_column("A1", ["size", *np.sqrt(range(rows))])
            sheet.write("B1", "label")
            sheet.merge_range("B2:B3", name)
        sheet.hide()
        book.get_worksheet_by_name("Data").write("XFD1048576", "stray")
    return tmp_path / "t.xlsx"


def test_merged_cells_hidden_sheets_and_a_stray_cell(workbook):
    tracemalloc.start()
    labels = wcp.read(workbook)[1].fillna("").tolist()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert labels == ["Data", "Data", "", ""]
    assert peak < 20e6
    assert wcp.read(workbook, sheet="small")[1].tolist() == ["Small"] * 2
    with pytest.raises(wcp.InputError, match="Did you mean 'Small'"):
        wcp.read(workbook, sheet="Smal")


def test_the_command_takes_a_sheet_and_an_encoding(wcp, workbook):
    wcp("suggest", workbook, "--sheet", "Lookup", "--count", 9, "--out", "next.csv")
    assert len(pd.read_csv("next.csv")) == 9
    pd.DataFrame({"вес": [1.5, 2, 7]}).to_csv("t.csv", index=False, encoding="cp1251")
    wcp("suggest", "t.csv", "--encoding", "cp1251", "--out", "other.csv")
    assert "вес" in pd.read_csv("other.csv")


def test_a_workbook_takes_dates_with_a_zone_and_no_formula(tmp_path):
    table = pd.DataFrame({"when": [datetime(2024, 5, 1, 9, tzinfo=UTC)], "note": ["{=1+1}"]})
    write_table(table, tmp_path / "t.xlsx")
    when, note = openpyxl.load_workbook(tmp_path / "t.xlsx").active[2]
    assert pd.Timestamp(when.value) == table.when[0]
    assert note.data_type == "s"


def test_a_header_in_another_case_is_matched_in_linear_time(monkeypatch):
    table = pd.DataFrame(np.zeros((1, 200))).add_prefix("gene")
    name_key = Mock(wraps=examples.name_key)
    monkeypatch.setattr(examples, "name_key", name_key)
    assert list(examples.select_columns(table.rename(columns=str.upper), table)) == list(table)
    assert name_key.call_count == 400


def test_a_huge_cell_is_not_stored():
    table = pd.DataFrame({"note": ["x" * 100_000, *"ab" * 10], "size": MINUTES[:21]})
    assert len(repr(fit_modality(Request(table)))) < 2000


def mixed_table():
    table, _ = pets(60, labels=20)
    rng = np.random.default_rng(0)
    return table.assign(
        amount=[f"{v:,}".replace(",", ".") for v in rng.integers(500, 4000, 60)],
        rate=[None if v < 2 else f"{v:.1f}".replace(".", ",") for v in rng.uniform(1, 9, 60)],
        weight=table.weight.round().astype(int),
        born=table.born.dt.strftime("%d/%m/%Y"),
        opens=[f"{m // 60}:{m % 60:02}" for m in rng.integers(0, 1440, 60)],
        vector=[str(row) for row in rng.normal(size=(60, 2)).round(2).tolist()],
        member=rng.random(60) < 0.5,
    )


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """Give rows, their probabilities in one batch, and the model after saving and loading."""
    X = mixed_table()
    folder = tmp_path_factory.mktemp("run")
    y = X.pop("label")
    model = wcp.WCPClassifier(steps=10, random_state=0).fit(X, y)
    model.save(folder)
    return X, model.predict_proba(X), wcp.load(folder)


@settings(max_examples=20)
@given(
    st.lists(st.integers(0, 59), min_size=1, max_size=12),
    st.sampled_from([".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".json"]),
    st.randoms(),
)
def test_a_row_gets_the_same_prediction_alone_in_any_batch_and_in_any_form(
    fitted, tmp_path_factory, rows, suffix, random
):
    X, expected, model = fitted
    batch = X.iloc[rows][random.sample(list(X), X.shape[1])]
    path = tmp_path_factory.mktemp("batch") / f"rows{suffix}"
    write_table(batch, path)
    for form in (batch, pa.Table.from_pandas(batch), open_table(path).table):
        np.testing.assert_allclose(model.predict_proba(form), expected[rows], atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(batch[:1]), expected[rows[:1]], atol=1e-5)
