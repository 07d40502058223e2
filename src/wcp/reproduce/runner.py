"""A whole table: which cells to run, what that costs, and the Markdown and JSON of the results."""

import json
import statistics
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from wcp.common.errors import InputError
from wcp.common.plugins import look_up
from wcp.common.progress import log
from wcp.io.files import write_file
from wcp.methods import METHODS
from wcp.reproduce.protocol import Cell, Conditions
from wcp.reproduce.tables import TABLES, Row


def run_table(
    name: str, conditions: Conditions, methods: Sequence[str] = (), labels: Sequence[int] = ()
) -> str:
    """Complete the chosen cells, and write the table with every cell that has results so far."""
    table = TABLES[name]
    for method in methods:
        look_up("method", method, METHODS)
    known = {row.method for row in table.rows}
    rows = [*table.rows, *(Row(method, method) for method in methods if method not in known)]
    counts = list(dict.fromkeys([*table.labels, *labels]))
    places = [(row, count) for count in counts for row in rows if row.only_with in (None, count)]
    cells = [
        Cell(row, count, table.setup(row.method, count, conditions.variant), conditions)
        if row.method
        else None
        for row, count in places
    ]
    chosen = [
        cell
        for cell in cells
        if cell
        and (not methods or cell.row.method in methods)
        and cell.labels in (labels or counts)
    ]
    if not chosen:
        raise InputError(f"{name} has no such cell.")
    _announce_cost(chosen)

    def write() -> str:
        results = _results(places, cells, table.reference, conditions.seeds)
        summary = {
            "table": table.title,
            "variant": conditions.variant,
            "reference": table.reference,
            "cells": results,
        }
        write_file(conditions.out / f"{name}.json", json.dumps(summary, ensure_ascii=False))
        text = _markdown(summary)
        write_file(conditions.out / f"{name}.md", text)
        return text

    for cell in chosen:
        cell.complete()
        text = write()
    return text


def _announce_cost(cells: Sequence[Cell]) -> None:
    pending = [cell for cell in cells if cell.pending_runs]
    if not pending:
        log.info("Every run is finished already.")
        return
    steps = sum(cell.pending_runs * cell.setup.recipe.schedule.steps for cell in pending)
    log.info(f"To do: {sum(cell.pending_runs for cell in pending)} runs, {steps:,} steps in all.")
    each = pending[-1].seconds_per_step()
    log.info(
        f"At {each:.3g} s a step ({pending[-1].row.title}) that is about "
        f"{timedelta(seconds=round(steps * each))} of training, plus the scoring of each run."
    )


def _results(
    places: Sequence[tuple[Row, int]], cells: Sequence[Cell | None], reference: str, seeds: int
) -> list[dict[str, Any]]:
    def errors(cell: Cell | None) -> dict[str, float]:
        runs = cell.record["runs"] if cell else {}
        return {seed: 100 * run["error"] for seed, run in runs.items() if int(seed) < seeds}

    baselines = {
        cell.labels: errors(cell) for cell in cells if cell and cell.row.title == reference
    }
    results = []
    for (row, labels), cell in zip(places, cells, strict=True):
        own, base = errors(cell), baselines.get(labels, {})
        result: dict[str, Any] = {
            "row": row.title,
            "labels": labels,
            "paper": row.quoted.get(labels),
        }
        if cell and own:
            paired = [
                own[seed] - base[seed] for seed in own if seed in base and row.title != reference
            ]
            result |= cell.record | {
                "error_percent": _summary(list(own.values())),
                "paired_difference": _summary(paired),
            }
        if own or result["paper"]:
            results.append(result)
    return results


def _summary(values: Sequence[float]) -> dict[str, Any] | None:
    if not values:
        return None
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "deviation": deviation, "seeds": len(values)}


def _markdown(summary: dict[str, Any]) -> str:
    def shown(figure: dict[str, Any] | None, sign: str = "") -> str:
        if figure is None:
            return ""
        deviation = "" if figure["deviation"] is None else f" ± {figure['deviation']:.2f}"
        return f"{figure['mean']:{sign}.2f}{deviation}"

    lines = [
        ["method", "labels", "paper", "measured", "paired difference", "seeds", "steps", "s/step"],
        ["---"] * 8,
    ]
    for cell in summary["cells"]:
        measured = ["not run", "", "", "", ""]
        if figure := cell.get("error_percent"):
            seconds = statistics.median(run["seconds_per_step"] for run in cell["runs"].values())
            steps = f"{cell['schedule']['steps']:,}"
            measured = [
                shown(figure),
                shown(cell["paired_difference"], "+"),
                figure["seeds"],
                steps,
                f"{seconds:.3g}",
            ]
        lines.append([cell["row"], cell["labels"] or "all", cell["paper"] or "", *measured])
    return (
        f"# {summary['table']}\n\nTest error of the final model in percent, mean ± deviation over "
        f"seeds, variant `{summary['variant']}`. Differences are from “{summary['reference']}” on "
        "the same labels.\n\n"
        + "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)
    )
