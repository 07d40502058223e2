"""A bad file or cell raises `InputError` with its cause, and never a library's own exception."""

import os
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from wcp.common import InputError
from wcp.data.examples import as_examples, as_table, concat_rows
from wcp.data.formats import chunks
from wcp.data.formats.class_lists import read_classes
from wcp.data.formats.folders import list_images
from wcp.data.formats.tables import open_table, write_changed, write_table
from wcp.data.images.decoding import open_image
from wcp.data.parsing.cells import as_text
from wcp.data.parsing.labels import as_labels, as_weights, distinct_labels
from wcp.data.parsing.tag_cells import tag_lists

HALF_AN_EMOJI = "so good \ud83d"


def read_in_chunks(path, encoding=None):
    return list(chunks.read_chunks(path, encoding))


@pytest.mark.parametrize("read", [open_table, read_in_chunks])
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.parquet", b"a,b\n1,2\n", "magic bytes"),
        ("t.jsonl", b'{"a": 1}\n{"a": \n', "line 2, is not JSON"),
        ("t.jsonl", b'[{"a": 1},', "Expecting value|trailing comma"),
        ("t.jsonl", rb'{"a": "so good \ud83d"}', "so good .* is not valid Unicode"),
        ("t.jsonl", rb'{"a": "\ude00 so good"}', "so good.* is not valid Unicode"),
        ("t.csv", b"a,b\n\x81\x8d,2\n", "--encoding"),
    ],
)
def test_a_damaged_table_is_named(tmp_path, read, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*({cause})"):
        read(tmp_path / name)


def test_escapes_that_only_look_like_half_an_emoji_are_read(tmp_path):
    (tmp_path / "t.jsonl").write_bytes(rb'{"a": "\ud83d\ude00", "b": "C:\\ud83d"}')
    assert open_table(tmp_path / "t.jsonl").table.to_numpy().tolist() == [["😀", r"C:\ud83d"]]


@pytest.mark.parametrize("suffix", [".xlsx", ".xls", ".ods"])
def test_a_damaged_workbook_is_named(tmp_path, suffix):
    (tmp_path / f"t{suffix}").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=f"Cannot read .*t{suffix}"):
        open_table(tmp_path / f"t{suffix}")


def test_a_damaged_parquet_file_is_named_before_streaming(tmp_path):
    (tmp_path / "t.parquet").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=r"Cannot read .*t\.parquet"):
        chunks.should_stream(tmp_path / "t.parquet", tmp_path / "out.csv")


@pytest.mark.parametrize("read", [open_table, read_in_chunks])
@pytest.mark.parametrize("encoding", ["klingon", "hex", "undefined"])
def test_an_unknown_encoding_is_named(tmp_path, read, encoding):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=f"no encoding '{encoding}'"):
        read(tmp_path / "t.csv", encoding)


@pytest.mark.parametrize(("content", "cause"), [("[cat, dog]", "Expecting"), ("3", "must hold")])
def test_a_bad_list_of_classes_is_named(tmp_path, content, cause):
    (tmp_path / "classes.json").write_text(content)
    with pytest.raises(InputError, match=f"classes.json.*{cause}"):
        read_classes(str(tmp_path / "classes.json"))


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_text_that_is_no_unicode_is_not_written(tmp_path, suffix):
    table = pd.DataFrame({"note": [HALF_AN_EMOJI]}, dtype=object)
    with pytest.raises(InputError, match=f"Cannot write .*t{suffix}.*not valid Unicode"):
        write_table(table, tmp_path / f"t{suffix}")
    assert not list(tmp_path.iterdir())


def test_chunks_whose_types_clash_are_not_written(tmp_path):
    tables = [pd.DataFrame({"size": [1]}), pd.DataFrame({"size": ["big"]})]
    with pytest.raises(InputError, match=r"Cannot write .*t\.parquet.*size"):
        chunks.write_chunks(tables, tmp_path / "t.parquet")
    assert not list(tmp_path.iterdir())


def test_an_integer_too_large_for_parquet_is_written_as_text(tmp_path):
    write_table(pd.DataFrame({"id": [10**30]}), tmp_path / "t.parquet")
    assert open_table(tmp_path / "t.parquet").table.id.tolist() == [str(10**30)]


def test_a_label_that_a_workbook_cannot_hold_is_named(tmp_path):
    write_table(pd.DataFrame({"size": [1, 2], "label": ["a", None]}), tmp_path / "t.xlsx")
    changes = {"label": pd.Series({1: "bell\a"})}
    with pytest.raises(InputError, match="Cell B3 cannot hold"):
        write_changed(open_table(tmp_path / "t.xlsx"), changes, tmp_path / "out.xlsx")


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow only Unicode names.")
def test_a_photo_whose_name_is_no_unicode_is_named(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / os.fsdecode(b"caf\xe9.png"))
    with pytest.raises(InputError, match=r"caf.*\.png.*not valid Unicode"):
        list_images(tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: as_examples([[1, 2], [3]]), "X cannot be read as an array"),
        (lambda: as_examples({"a": [1, 2], "b": [3]}), "X cannot be read as a table"),
        (lambda: as_examples([1.5, 2.5]), "Reshape your data"),
        (lambda: as_examples(np.zeros((0, 3))), "0 sample"),
        (lambda: as_examples(np.zeros((3, 0))), "0 feature"),
        (lambda: as_examples(np.zeros((3, 2), complex)), "Complex data"),
        (lambda: concat_rows(np.zeros((3, 2)), np.zeros((3, 4))), r"\(3, 4\) cannot be added"),
        (lambda: concat_rows(pd.DataFrame({"a": [1]}), np.zeros((3, 4))), "cannot be added"),
        (lambda: as_table(np.full((2, 4, 4), "x"), None), "must be numbers"),
        (lambda: as_labels(np.zeros((3, 2)), rows=3), "1d array"),
        (lambda: as_weights(["heavy"], rows=1), "sample_weight .*heavy"),
        (lambda: distinct_labels([{"choice": "cat"}], None), "choice.* is nested"),
        (lambda: tag_lists([[[0, 5, "ORG"]]], None, ";"), "ORG.* is nested"),
        (lambda: as_text(pd.Series([HALF_AN_EMOJI], dtype=object, name="note")), "'note'.*Unicode"),
        (lambda: open_image(b"rubbish"), "not an image"),
        (lambda: open_image("nowhere.png"), "nowhere.png"),
        (lambda: open_image(None), "no image"),
    ],
)
def test_bad_data_in_python_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
