"""wcp evaluate"""

import json

from typer import Option

from wcp.cli.terminal import Data, Device, Model, Run, Target, print_line
from wcp.io.files import require_present
from wcp.io.run_files import require_finished


def evaluate(
    run: Run,
    data: Data,
    as_json: bool = Option(False, "--json", help="Print JSON; `error` is a fraction."),
    target: Target = None,
    model: Model = None,
    device: Device = None,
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
        shares = item["recall"], item["precision"]
        recall, precision = ("-" if share is None else f"{share:.1%}" for share in shares)
        print_line(f"{item['rows']:>8} {recall:>8} {precision:>10}  {item['class']}")
