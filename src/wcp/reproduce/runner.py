"""A whole table: which cells to run, what that costs, and the Markdown and JSON of the results."""

import json
import statistics
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from wcp.common import InputError, log, nearest_hint
from wcp.common.plugins import look_up
from wcp.methods import METHODS
from wcp.reproduce.protocol import Cell, Conditions
from wcp.reproduce.tables import TABLES, Row
from wcp.storage.files import together, write_file

_HEADER = ("method", "labels", "paper", "measured", "paired difference", "seeds", "steps", "s/step")


def run_table(
    name: str, conditions: Conditions, *, methods: list[str], labels: list[int], titles: list[str]
) -> str:
    """Complete the chosen cells, and write the table with every cell that has results so far."""
    table = TABLES[name]
    for method in methods:
        look_up("method", method, METHODS)
    known = {row.method for row in table.rows}
    rows = [*table.rows, *(Row(method, method) for method in methods if method not in known)]
    for title in titles:
        if title not in (all_titles := [row.title for row in rows]):
            raise InputError(f"{name} has no row {title!r}. {nearest_hint(title, all_titles)}")
    counts = list(dict.fromkeys([*table.labels, *labels]))
    places = [(row, count) for count in counts for row in rows if row.only_with in (None, count)]
    cells = {
        place: Cell(row, count, table.setup(row.method, conditions.variant, count), conditions)
        for place, (row, count) in enumerate(places)
        if row.method
    }
    chosen = [cell for cell in cells.values() if cell.labels in (labels or counts)]
    chosen = [cell for cell in chosen if not methods or cell.row.method in methods]
    chosen = [cell for cell in chosen if not titles or cell.row.title in titles]
    if not chosen:
        raise InputError(f"{name} has no such cell.")
    _announce_cost(chosen)

    departures = list(dict.fromkeys(text for cell in chosen for text in cell.departures))
    summary = {
        "table": table.title,
        "variant": conditions.variant,
        "reference": table.reference,
        "departures": departures,
    }
    heading = (
        f"# {table.title}\n\nTest error of the final model in percent, mean ± deviation over "
        f"seeds, variant `{conditions.variant}`. Differences are from “{table.reference}” on "
        "the same labels."
    )
    if table.note:
        heading += f" {table.note}"
    if departures:
        heading += f"\n\nThis run departs from the recipe: {'; '.join(departures)}."
    for cell in chosen:
        cell.complete()
        results = _results(places, cells, table.reference, conditions.seeds)
        lines = [_HEADER, *map(_line, results)]
        text = write_results(conditions.out / name, {**summary, "cells": results}, heading, lines)
    return text


def write_results(stem: Path, results: dict[str, Any], heading: str, rows: list[Sequence]) -> str:
    """Write JSON, and Markdown with a table of `rows`, the first of which is its header."""
    rows = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    text = f"{heading}\n\n" + "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)
    with together():
        write_file(stem.with_suffix(".json"), json.dumps(results, ensure_ascii=False))
        write_file(stem.with_suffix(".md"), text)
    return text


def _announce_cost(cells: Sequence[Cell]) -> None:
    pending = [cell for cell in cells if cell.pending_runs]
    if not pending:
        log.info("Every run is finished already.")
        return
    steps = sum(cell.pending_runs * cell.setup.recipe.schedule.steps for cell in pending)
    log.info(f"To do: {sum(cell.pending_runs for cell in pending)} runs, {steps:,} steps in all.")
    each = pending[-1].seconds_per_step()
    pace = f"At {each:.3g} s a step ({pending[-1].row.title})"
    total = timedelta(seconds=round(steps * each))
    log.info(f"{pace} that is about {total} of training, plus the scoring of each run.")


def _results(places: list, cells: dict[int, Cell], reference: str, seeds: int) -> list[dict]:
    def errors(cell: Cell | None) -> dict[str, float]:
        runs = cell.record["runs"] if cell else {}
        return {seed: 100 * run["error"] for seed, run in runs.items() if int(seed) < seeds}

    baselines = {c.labels: errors(c) for c in cells.values() if c.row.title == reference}
    results = []
    for place, (row, labels) in enumerate(places):
        result = {"row": row.title, "labels": labels, "paper": row.quoted.get(labels)}
        if own := errors(cells.get(place)):
            base = {} if row.title == reference else baselines.get(labels, {})
            result |= cells[place].record | {"error_percent": _summary(list(own.values()))}
            result["paired_difference"] = _summary([own[s] - base[s] for s in own if s in base])
        if own or result["paper"]:
            results.append(result)
    return results


def _summary(values: Sequence[float]) -> dict[str, Any] | None:
    if not values:
        return None
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "deviation": deviation, "seeds": len(values)}


def _line(cell: dict[str, Any]) -> list:
    def shown(figure: dict[str, Any] | None, sign: str = "") -> str:
        if figure is None:
            return ""
        deviation = "" if figure["deviation"] is None else f" ± {figure['deviation']:.2f}"
        return f"{figure['mean']:{sign}.2f}{deviation}"

    line = [cell["row"], cell["labels"] or "all", cell["paper"] or ""]
    if not (figure := cell.get("error_percent")):
        return [*line, "not run", "", "", "", ""]
    seconds = statistics.median(run["seconds_per_step"] for run in cell["runs"].values())
    line += [shown(figure), shown(cell["paired_difference"], "+"), figure["seeds"]]
    return [*line, f"{cell['schedule']['steps']:,}", f"{seconds:.3g}"]
