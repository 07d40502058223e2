"""Each kind of column: how it is recognised, stored and read back."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from wcp.data.images.decoding import Decoding
from wcp.modalities.columns import COLUMNS, FitContext
from wcp.modalities.columns.detection import column_kinds
from wcp.modalities.columns.registry import column_from_json
from wcp.run.migrations import upgraded_column

CELLS = {
    "number": ["1,5", "2,25", "300"],
    "category": ["red", "green", "red"],
    "date": ["25/12/2024 10:00", "01/02/2024 11:30", "03/04/2024 12:00"],
    "duration": ["45:10", "1:02:03", "12:30"],
    "vector": ["[1, 2]", "[3, 4]", "[5, 6]"],
    "text": ["it was very good", "it was very bad", "it was just fine"],
    "image": [Image.new("RGB", (4, 4)), Image.new("RGB", (4, 4)), None],
}
# Runs of formats 1 and 2 stored these for every kind of column.
FORMAT_1_FIELDS = {"name": "x", "scales": [], "categories": [], "day_first": None, "encoder": None}
FORMAT_2_FIELDS = FORMAT_1_FIELDS | {
    "format": {"decimal": ".", "grouped_below": 1000.0},
    "zone": 0.0,
    "minutes_first": False,
    "levels": None,
    "spelled": False,
}


def kind_of(cells, name="x"):
    """Give the kind of a column that stands beside another, or None if it is set aside."""
    table = pd.DataFrame({name: cells, "other": np.arange(len(cells)) / 7})
    column_type = column_kinds(table, ignore=(), named=True).get(name)
    return column_type and column_type.kind


@pytest.mark.parametrize("kind", COLUMNS)
def test_each_kind_is_recognised_and_survives_json(kind):
    assert kind_of(CELLS[kind]) == kind
    column = COLUMNS[kind]("x")
    column.fit(pd.Series(CELLS[kind], name="x"), FitContext(char_ngrams=True))
    assert column_from_json(json.loads(json.dumps(column.to_json()))) == column


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("born", [45000, 45100, 45200], "date"),
        ("born", ["45000", "45100", "NA"], "date"),
        ("price", [45000, 45100, 45200], "number"),
        ("x", pd.Categorical(["1", "2", "3"]), "category"),
        ("x", [1.0, 1.0, np.nan], "number"),
        ("born", [45000, 45000, 45000], None),
        ("born", [np.nan] * 3, None),
        ("x", [None] * 3, None),
        ("x", ["NA", "?", ""], None),
        ("x", ["2024-01-02"] * 3, None),
        ("x", ["Yes", "yes", "YES"], None),
    ],
)
def test_cells_that_could_be_of_two_kinds_or_of_none(name, cells, kind):
    assert kind_of(cells, name) == kind


@pytest.mark.parametrize(("fields", "is_old"), [(FORMAT_1_FIELDS, True), (FORMAT_2_FIELDS, False)])
def test_columns_of_earlier_formats_are_read_as_they_were(fields, is_old):
    def stored(kind):
        return column_from_json(upgraded_column(fields | {"kind": kind}))

    assert stored("image").decoding == Decoding(by_pillow=is_old)
    assert stored("number").has_fixed_format != is_old
    assert stored("date").has_fixed_format != is_old
    for kind in ("image", "number", "date", "category", "text"):
        assert column_from_json(stored(kind).to_json()) == stored(kind)


def test_the_columns_import_no_torch():
    code = "import sys, wcp.modalities.columns; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
