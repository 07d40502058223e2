"""Writing a table as a new .xlsx workbook."""

import io
from collections.abc import Sequence
from datetime import date, datetime, time
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter

from wcp.common import limits

# These are the format's own limits. The header takes one more row.
_MAX_ROWS = 1_048_575
_MAX_COLUMNS = 16_384
_MAX_TEXT_LENGTH = 32_767
# A spreadsheet keeps 15 digits, so larger numbers are written as text.
_MAX_NUMBER = 1e15
_REMEDY = "Write to a .csv or a .parquet file."
# A datetime is a date too, so it must come first.
_DATE_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}


def write_workbook(table: pd.DataFrame, path: Path, choices: Sequence[str] = ()) -> None:
    """Write `table` on one sheet. Its first column offers the `choices` in a dropdown."""
    limits.refuse_beyond(_MAX_ROWS, len(table), "rows for a workbook", _REMEDY)
    limits.refuse_beyond(_MAX_COLUMNS, table.shape[1], "columns for a workbook", _REMEDY)
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        date_formats = {
            date_type: workbook.add_format({"num_format": pattern})
            for date_type, pattern in _DATE_FORMATS.items()
        }
        for column, (name, cells) in enumerate(table.items()):
            sheet.write_string(0, column, str(name))
            for row, cell in enumerate(cells.to_numpy(object, na_value=None), start=1):
                _write_cell(sheet, row, column, cell, date_formats)
        if choices:
            _add_dropdown(workbook, sheet, choices, rows=len(table))
    path.write_bytes(content.getvalue())


def _write_cell(sheet: Any, row: int, column: int, cell: Any, date_formats: dict) -> None:
    if isinstance(cell, bool | np.bool_):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, Real) and abs(float(cell)) < _MAX_NUMBER:
        sheet.write_number(row, column, cell)
    elif _fits_as_date(cell):
        date_type = next(date_type for date_type in date_formats if isinstance(cell, date_type))
        sheet.write_datetime(row, column, cell, date_formats[date_type])
    elif cell is not None:
        # A string is never run as a formula, and loses nothing.
        text = str(cell)
        limits.refuse_beyond(_MAX_TEXT_LENGTH, len(text), "letters in a cell", _REMEDY)
        sheet.write_string(row, column, text)


def _fits_as_date(cell: Any) -> bool:
    """Tell whether a spreadsheet can hold this as a date. It has no zones and no early years."""
    if not isinstance(cell, date | time) or getattr(cell, "tzinfo", None):
        return False
    return isinstance(cell, time) or cell.year > 1900


def _add_dropdown(workbook: Any, sheet: Any, choices: Sequence[str], rows: int) -> None:
    """Offer `choices` from a hidden sheet, and still allow any other text to be typed."""
    hidden = workbook.add_worksheet("choices")
    hidden.hide()
    for row, choice in enumerate(choices):
        hidden.write_string(row, 0, choice)
    rule = {"validate": "list", "source": f"=choices!$A$1:$A${len(choices)}", "show_error": False}
    sheet.data_validation(first_row=1, first_col=0, last_row=rows, last_col=0, options=rule)
