"""An experiment's results, as JSON and as a Markdown table."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wcp.reproduce.protocol import Cell, Conditions
from wcp.reproduce.tables import Row, Table
from wcp.storage.files import transaction, write_file

_HEADER = ("method", "labels", "paper", "measured", "paired difference", "seeds", "steps", "s/step")


class Entry(NamedTuple):
    """A row of a table at one number of labels. A row that is only quoted has no `cell`."""

    row: Row
    labels: int
    cell: Cell | None


def write_results(
    stem: Path,
    results: dict[str, Any],
    *,
    heading: str,
    header: Sequence[str],
    lines: Sequence[Sequence[object]],
) -> str:
    """Write `results` to `stem`.json and a table to `stem`.md, and give that Markdown."""
    markdown = f"{heading}\n\n"
    for line in [header, ["---"] * len(header), *lines]:
        markdown += f"| {' | '.join(map(str, line))} |\n"
    with transaction():
        write_file(stem.with_suffix(".json"), json.dumps(results, ensure_ascii=False))
        write_file(stem.with_suffix(".md"), markdown)
    return markdown


def write_table(
    name: str,
    table: Table,
    entries: Sequence[Entry],
    conditions: Conditions,
    departures: Sequence[str],
) -> str:
    """Write every entry that has a finished run or a figure in the paper, and give the Markdown."""
    cell_results = _cell_results(entries, table.reference, conditions.seeds)
    results = {
        "table": table.title,
        "variant": conditions.variant,
        "reference": table.reference,
        "departures": departures,
        "cells": cell_results,
    }
    return write_results(
        conditions.out / name,
        results,
        heading=_heading(table, conditions.variant, departures),
        header=_HEADER,
        lines=[_line(result) for result in cell_results],
    )


def _heading(table: Table, variant: str, departures: Sequence[str]) -> str:
    heading = (
        f"# {table.title}\n\nTest error of the final model in percent, mean ± deviation over "
        f"seeds, variant `{variant}`. Differences are from “{table.reference}” on the same labels."
    )
    if table.note:
        heading += f" {table.note}"
    if departures:
        heading += f"\n\nThis run departs from the recipe: {'; '.join(departures)}."
    return heading


def _cell_results(entries: Sequence[Entry], reference: str, seeds: int) -> list[dict[str, Any]]:
    reference_errors = {
        entry.labels: _errors_by_seed(entry.cell, seeds)
        for entry in entries
        if entry.row.title == reference
    }
    results = []
    for row, labels, cell in entries:
        result = {"row": row.title, "labels": labels, "paper": row.quoted.get(labels)}
        errors = _errors_by_seed(cell, seeds)
        if cell is not None and errors:
            paired = {} if row.title == reference else reference_errors.get(labels, {})
            differences = [errors[seed] - paired[seed] for seed in errors if seed in paired]
            result |= cell.record
            result["error_percent"] = _summary(list(errors.values()))
            result["paired_difference"] = _summary(differences)
        if errors or result["paper"]:
            results.append(result)
    return results


def _errors_by_seed(cell: Cell | None, seeds: int) -> dict[str, float]:
    """Give the test errors in percent, of the finished runs among the first `seeds`."""
    runs = {} if cell is None else cell.record["runs"]
    return {seed: 100 * run["error"] for seed, run in runs.items() if int(seed) < seeds}


def _summary(values: Sequence[float]) -> dict[str, Any] | None:
    if not values:
        return None
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "deviation": deviation, "seeds": len(values)}


def _format_summary(summary: dict[str, Any] | None, sign: str = "") -> str:
    if summary is None:
        return ""
    mean = f"{summary['mean']:{sign}.2f}"
    return mean if summary["deviation"] is None else f"{mean} ± {summary['deviation']:.2f}"


def _line(result: dict[str, Any]) -> list[object]:
    """Give a cell's line of the Markdown table, in the order of the header."""
    start = [result["row"], result["labels"] or "all", result["paper"] or ""]
    error = result.get("error_percent")
    if error is None:
        return [*start, "not run", "", "", "", ""]
    seconds = statistics.median(run["seconds_per_step"] for run in result["runs"].values())
    return [
        *start,
        _format_summary(error),
        _format_summary(result["paired_difference"], sign="+"),
        error["seeds"],
        f"{result['schedule']['steps']:,}",
        f"{seconds:.3g}",
    ]
