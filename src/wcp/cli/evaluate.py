"""wcp evaluate"""

import json
from typing import Annotated

import typer

from wcp.cli import terminal
from wcp.cli.terminal import print_line
from wcp.io.files import require_present
from wcp.io.run_files import require_finished


def evaluate(
    run: terminal.Run,
    data: terminal.Data,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON; `error` is a fraction.")
    ] = False,
    target: terminal.Target = None,
    model: terminal.Model = None,
    device: terminal.Device = None,
) -> None:
    """Compare a run's predictions with known labels."""
    require_finished(run)
    require_present(data)
    from wcp import load
    from wcp.io.sources import gather, open_source

    classifier = load(run, model).set_params(device=device)
    X, y = gather([open_source(data, "test")], target or classifier.run_.target.column)
    scores = classifier.evaluate(X, y)
    if as_json:
        print_line(json.dumps(scores))
        return
    skipped = f" ({scores['rows_skipped']:,} skipped)" if scores["rows_skipped"] else ""
    print_line(f"Error: {scores['error']:.2%} on {scores['rows']:,} rows{skipped}.")
    print_line(f"Balanced accuracy: {scores['balanced_accuracy']:.2%}.")
    print_line(f"{'rows':>8} {'recall':>8} {'precision':>10}  class")
    for item in scores["classes"]:
        recall, precision = (
            "-" if item[k] is None else f"{item[k]:.1%}" for k in ("recall", "precision")
        )
        print_line(f"{item['rows']:>8} {recall:>8} {precision:>10}  {item['class']}")
