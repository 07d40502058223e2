"""wcp evaluate"""

import json

from typer import Option

from wcp.cli.terminal import Data, Device, Encoding, Model, Run, Sheet, Target, print_line
from wcp.storage.guards import require_present
from wcp.storage.run_files import require_finished

_FORMATS, _MOST_COLUMNS = {"rows": ",", "threshold": ".4g", "held_out_error": ""}, 10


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
    from wcp.sources.merging import merge_sources
    from wcp.sources.opening import open_sources
    from wcp.targets.metrics import summary

    estimator = load(run, model).set_params(device=device)
    sources = open_sources(data, "test", encoding, sheet)
    tested = merge_sources(sources, target or estimator.run_.target.column, estimator.unlabeled)
    scores = estimator.evaluate(tested.X, tested.y)
    if as_json:
        print_line(json.dumps(scores))
        return
    skipped = f" ({scores['rows_skipped']:,} skipped)" if scores["rows_skipped"] else ""
    error = estimator.evidence_.spelled(scores["error"], 2)
    print_line(f"Error: {error} on {scores['rows']:,} rows{skipped}.")
    print_line(summary(scores))
    _table(scores.get("classes", []), "class", "rows", "recall", "precision")
    for item in scores.get("classes", []):
        cuts = [cut | {"class": item["class"]} for cut in item["thresholds"]]
        _table(cuts, "class", "threshold", "flagged", "recall", "precision")
    for item in scores["learners"]:
        item["held_out_error"] = estimator.evidence_.spelled(item["held_out_error"])
    _table(scores["learners"], "learner", "held_out_error", "share")
    _table(scores["columns"][:_MOST_COLUMNS], "column", "changed")


def _table(rows: list[dict], name: str, *figures: str) -> None:
    """The user's text comes last, where its width cannot disturb the others."""
    if rows:
        print_line()
        print_line("".join(f"{figure.replace('_', ' '):>15}" for figure in figures) + f"  {name}")
    for row in rows:
        cells = ("-" if row[f] is None else format(row[f], _FORMATS.get(f, ".1%")) for f in figures)
        print_line("".join(f"{cell:>15}" for cell in cells) + f"  {row[name]}")
