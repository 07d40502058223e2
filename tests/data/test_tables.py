"""One table, saved in many ways, must give the same features."""

import csv

import pandas as pd
import pytest
import torch
from helpers import pets
from hypothesis import given, strategies as st

import wcp
from wcp.data.formats.tables import open_table, write_table
from wcp.modalities import Request, fit_modality

TABLE = pets()[0].assign(price=lambda t: t.weight * 100.5, sound=lambda t: t.sound + " né")
CSV = TABLE.to_csv(index=False)


def features_and_labels(path):
    X, y = wcp.read(path, "label")
    features, _ = fit_modality(Request(X)).encode(X, torch.device("cpu"))
    return features, [label.strip() for label in y.dropna() if label.strip()]


def respelled(column, formatter, **options):
    return TABLE.assign(**{column: TABLE[column].map(formatter)}).to_csv(index=False, **options)


SPELLINGS = {
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "all quoted, CRLF": TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "padded": CSV.replace(",", " ,  "),
    "title": "Pets of 2024\nExported, by hand,,,,\n\n" + CSV,
    "empty rows": CSV.replace("\n", "\n\n,,,,,\n", 5),
    "units and a total": CSV.replace("\n", "\n,kg,,,,$\n", 1) + "Total,99.5,,,,1000\n",
    "dashes for units": CSV.replace("\n", "\n-,-,,,,-\n", 1),
    "padded with NUL": CSV.replace("né", "né\0", 1),
    "code fence": f"```\n{CSV}```\n",
    "full stops and full width": CSV.replace("né", "né.", 3).replace("4.", "４.", 3),
    "trailing separators": CSV.replace("\n", ",\n"),
    "index": TABLE.to_csv(),
    "repeated header": TABLE[:50].to_csv(index=False) + TABLE[50:].to_csv(index=False),
    "upper-case header": TABLE.rename(columns=str.upper).to_csv(index=False),
    "letter case": CSV.replace("bark", "BARK", 7),
    "thousands and currency": respelled("price", "${:,.3f}".format),
    "day first": respelled("born", lambda day: day.strftime("%d/%m/%Y")),
    "month first": respelled("born", lambda day: day.strftime("%m/%d/%Y")),
    "month names": respelled("born", lambda day: day.strftime("%b %d, %Y")),
    "no last separator": CSV.replace(",\n", "\n"),
    "quotes after spaces": TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "a title of two lines": '"Pets\nof 2024",,\n' + CSV,
    "carriage returns": CSV.replace("\n", "\r"),
    "utf-8-sig": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "cp1252": CSV.encode("cp1252"),
}


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.csv").write_text(CSV, "utf-8")
    return features_and_labels(tmp_path / "clean.csv")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(tmp_path, clean, spelling):
    content = SPELLINGS[spelling]
    (tmp_path / "table.txt").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    features, labels = features_and_labels(tmp_path / "table.txt")
    torch.testing.assert_close(features, clean[0])
    assert labels == clean[1]


@pytest.mark.parametrize("suffix", [".tsv", ".parquet", ".jsonl", ".json", ".xlsx"])
def test_formats(tmp_path, clean, suffix):
    write_table(TABLE, tmp_path / f"table{suffix}")
    features, labels = features_and_labels(tmp_path / f"table{suffix}")
    torch.testing.assert_close(features, clean[0])
    assert labels == clean[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,label\n", "no rows"),
        ("1,2,x\n3,4,y\n5,6,x\n", "no header"),
        ("a,b,label\n1,2,x\n3,4,y,extra\n5,6,x\n", "Row 3 .* more cells"),
        ('a,label\n1,x\n2,"y\n3,x\n4,y\n', "quote in .* never closed"),
        ("a,label\n1,x\ninf,y\n", "infinite value in data row 2"),
        ("a,label\n01/02/2024,x\n03/04/2024,y\n", "day or the month"),
        ("a\tlabel\n1,234\tx\n987\ty\n", "decimal comma or a thousands"),
        ("a;label\n1,5;x\n2.5;y\n", "mixes decimal marks"),
        ("a,lable\n1,x\n2,y\n", "Did you mean 'lable'"),
    ],
)
def test_what_cannot_be_read_names_its_cause(tmp_path, content, cause):
    (tmp_path / "table.csv").write_text(content)
    with pytest.raises(wcp.InputError, match=cause):
        features_and_labels(tmp_path / "table.csv")


@pytest.mark.parametrize(("separator", "larger"), [(",", 0), (";", 1)])
def test_the_separator_settles_a_lone_comma(tmp_path, separator, larger):
    (tmp_path / "table.csv").write_text('a|label\n"1,234"|x\n987|y\n'.replace("|", separator))
    assert features_and_labels(tmp_path / "table.csv")[0].argmax() == larger


def test_one_column_of_sentences_keeps_its_commas(tmp_path):
    (tmp_path / "texts.csv").write_text('text\nHello there\n"One, two"\nThree; four\n')
    assert open_table(tmp_path / "texts.csv").table.text.tolist() == [
        "Hello there",
        "One, two",
        "Three; four",
    ]


@given(st.lists(st.text("=+-@'\",;a1\n\r", min_size=1, max_size=6), min_size=1, max_size=5))
def test_written_cells_are_no_formulas_and_read_back(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("sheet") / "sheet.csv"
    cells = [f"{cell}z" for cell in cells]
    write_table(pd.DataFrame({"=key": range(len(cells)), "text": cells}), path)
    as_opened = pd.read_csv(path, dtype=str, header=None).to_numpy().ravel()
    assert not any(cell.startswith(tuple("=+-@")) for cell in as_opened)
    assert open_table(path).table.to_dict("list") == {
        "=key": list(map(str, range(len(cells)))),
        "text": cells,
    }


CELLS = st.text('ab1 é",;\n', max_size=5).map(lambda cell: f"x{cell}") | st.just("")


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=7), st.booleans(), st.booleans())
def test_both_parsers_agree_with_the_csv_module(tmp_path_factory, rows, short_row, quote_all):
    path = tmp_path_factory.mktemp("sheet") / "sheet.csv"
    rows = [[f"r{number}", *cells] for number, cells in enumerate(rows)]
    written = [["key", "first", "second"], *rows]
    if short_row:
        written.append(["short", "x"])
        rows.append(["short", "x", ""])
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
        writer.writerows(written)
    assert open_table(path).table.fillna("").to_numpy().tolist() == rows


def test_a_format_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(wcp.InputError, match=r"cannot write \.ods"):
        write_table(TABLE, tmp_path / "table.ods")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("separator", "cell", "value"),
    [(",", "1,234", 1234), (";", "1,234", 1.234), (";", "1.234 €", 1234), (",", "1.234", 1.234)],
)
def test_what_the_separator_settled_holds_for_later_files(tmp_path, separator, cell, value):
    path = tmp_path / "table.csv"
    path.write_text(f'a{separator}label\n"{cell}"{separator}x\n987{separator}y\n', "utf-8")
    X, _ = wcp.read(path)
    (column,) = fit_modality(Request(X)).columns
    assert not X.attrs
    assert column.numbers(wcp.read(path, split="test")[0].a)[:, 0].tolist() == [value, 987]
