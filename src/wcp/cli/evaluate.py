"""wcp evaluate"""

import json
from collections.abc import Callable
from typing import Any

from typer import Option

from wcp.cli.terminal import Data, Device, Encoding, Model, Run, Sheet, Target, print_line
from wcp.storage.guards import require_present
from wcp.storage.run_files import require_finished

# Every other figure is a percentage.
_FORMATS = {"rows": ",", "threshold": ".4g", "held_out_error": ""}
# This is wide enough for the longest heading.
_CELL_WIDTH = 15
# Only so many of the data's columns are listed, the most important first.
_MOST_COLUMNS = 10


def evaluate(
    run: Run,
    data: Data,
    as_json: bool = Option(
        False, "--json", help="Print JSON; `error` is a fraction, or a number's RMSE."
    ),
    target: Target = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    model: Model = None,
    device: Device = None,
) -> None:
    """Compare a run's predictions with known labels."""
    require_finished(run)
    require_present(data)
    from wcp import load
    from wcp.workflows.evaluate import evaluate_file

    estimator = load(run, model).set_params(device=device)
    metrics = evaluate_file(estimator, data, target=target, encoding=encoding, sheet=sheet)
    if as_json:
        print_line(json.dumps(metrics))
    else:
        _print_metrics(metrics, format_error=estimator.evidence_.format_error)


def _print_metrics(metrics: dict[str, Any], format_error: Callable[..., str]) -> None:
    from wcp.targets.metrics import summary

    error = format_error(metrics["error"], decimals=2)
    skipped = f" ({metrics['rows_skipped']:,} skipped)" if metrics["rows_skipped"] else ""
    print_line(f"Error: {error} on {metrics['rows']:,} rows{skipped}.")
    print_line(summary(metrics))

    classes = metrics.get("classes", [])
    _print_table(classes, name="class", figures=["rows", "recall", "precision"])
    for item in classes:
        rows = [threshold | {"class": item["class"]} for threshold in item["thresholds"]]
        _print_table(rows, name="class", figures=["threshold", "flagged", "recall", "precision"])
    learners = [
        learner | {"held_out_error": format_error(learner["held_out_error"])}
        for learner in metrics["learners"]
    ]
    _print_table(learners, name="learner", figures=["held_out_error", "share"])
    _print_table(metrics["columns"][:_MOST_COLUMNS], name="column", figures=["changed"])


def _print_table(rows: list[dict[str, Any]], name: str, figures: list[str]) -> None:
    """Print the `figures` of each row, and then its `name`."""
    if not rows:
        return
    print_line()
    _print_row([figure.replace("_", " ") for figure in figures], name)
    for row in rows:
        _print_row([_format_figure(figure, row[figure]) for figure in figures], row[name])


def _print_row(cells: list[str], name: str) -> None:
    # The user's text comes last, where its width cannot disturb the other columns.
    print_line("".join(cell.rjust(_CELL_WIDTH) for cell in cells) + f"  {name}")


def _format_figure(figure: str, value: Any) -> str:
    return "-" if value is None else format(value, _FORMATS.get(figure, ".1%"))
