"""A file written with some cells changed keeps everything else. openpyxl is the oracle."""

import re
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlsxwriter

import wcp
from wcp.data.formats.tables import open_table, write_changed

ROWS = [(f"{n:03}", 1.5 * n, "cat" if n % 3 == 0 else None) for n in range(9)]
CHANGES = {"kind": pd.Series({1: "=dog", 2: 7, 3: None, 4: True}), "odds": pd.Series({8: 0.25})}
KINDS = ["cat", "=dog", 7, None, True, None, "cat", None, None]


def changed(path, suffix=None, changes=CHANGES):
    out = path.with_name("out" + (suffix or path.suffix))
    write_changed(open_table(path), changes, out)
    return out


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "pets.xlsx") as book:
        book.add_worksheet("Notes").write("A1", "keep me")
        sheet = book.add_worksheet("Pets")
        bold = book.add_format({"bold": True})
        sheet.write("B2", "Pets of 2024", bold)
        sheet.write_row("B4", ["tag", "kg", "kind", "pounds"])
        for row, cells in enumerate(ROWS, 4):
            sheet.write_row(row, 1, cells)
            sheet.write_formula(row, 4, f"=C{row + 1}*2", None, 2 * cells[1])
        sheet.write_blank("D6", None, bold)
        sheet.write_row("B15", ["Total", "=SUM(C5:C13)"])
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Pets!$C$5:$C$13"})
        sheet.insert_chart("H2", chart)
    return tmp_path / "pets.xlsx"


def test_a_workbook_keeps_its_sheets_formulas_styles_and_charts(workbook):
    out = changed(workbook)
    book = openpyxl.load_workbook(out)
    sheet = book["Pets"]
    assert [cell.value for cell in sheet["D"][4:13]] == KINDS
    assert sheet["D6"].data_type == "s"  # It is text, and no formula.
    assert sheet["D6"].font.bold
    assert (sheet["F4"].value, sheet["F13"].value) == ("odds", 0.25)
    assert (sheet["B2"].value, sheet["C15"].value) == ("Pets of 2024", "=SUM(C5:C13)")
    assert book["Notes"]["A1"].value == "keep me"
    assert open_table(out).table.pounds.tolist() == [3 * n for n in range(9)]
    with zipfile.ZipFile(workbook) as before, zipfile.ZipFile(out) as after:
        differing = {name for name in before.namelist() if before.read(name) != after.read(name)}
    assert differing <= {"xl/workbook.xml", "xl/worksheets/sheet2.xml"}


def test_cells_that_state_no_address(tmp_path):
    pd.DataFrame(ROWS, columns=["tag", "kg", "kind"]).to_excel(tmp_path / "a.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "a.xlsx") as a, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as b:
        for name in a.namelist():
            b.writestr(name, re.sub(rb'(<row|<c) r="\w+"', rb"\1", a.read(name)))
    sheet = openpyxl.load_workbook(changed(tmp_path / "b.xlsx")).active
    assert [cell.value for cell in sheet["C"][1:]] == KINDS


def test_a_formula_is_never_replaced(workbook):
    with pytest.raises(wcp.InputError, match="E5 holds a formula"):
        changed(workbook, changes={"pounds": pd.Series({0: "cat"})})
    assert list(workbook.parent.iterdir()) == [workbook]


def test_another_format_gets_the_table_alone(workbook):
    table = open_table(changed(workbook, ".jsonl")).table
    assert (list(table), table.kind.tolist()) == (["tag", "kg", "kind", "pounds", "odds"], KINDS)


@pytest.mark.parametrize("note", ["née", '"née; or ""so"""'])
@pytest.mark.parametrize(
    ("saved", "written"), [("utf-8", "utf-8"), ("utf-8-sig", "utf-8-sig"), ("cp1252", "utf-8-sig")]
)
def test_a_text_file_keeps_its_title_total_and_spelling(tmp_path, saved, written, note):
    def text(kinds):
        rows = "".join(f"{n:03};{n},50;{note};{kind}\n" for n, kind in enumerate(kinds))
        return f"Pets of 2024\n\ntag;kg;note;Kind\n;;;\n{rows}Total;40,50;;\n"

    (tmp_path / "pets.csv").write_text(text(["cat", *[""] * 8]), saved)
    out = changed(tmp_path / "pets.csv", changes={"Kind": pd.Series({1: "=dog", 8: "cat"})})
    assert out.read_bytes() == text(["cat", "'=dog", *[""] * 6, "cat"]).encode(written)


def test_a_text_file_gains_a_column(tmp_path):
    (tmp_path / "pets.csv").write_text("tag,kg\na,1\nb,2\n")
    out = changed(tmp_path / "pets.csv", ".tsv", {"kind": pd.Series({1: "dog"})})
    assert out.read_text() == "tag\tkg\tkind\na\t1\t\nb\t2\tdog\n"
