"""wcp evaluate"""

import json

from typer import Option

from wcp.cli.terminal import Data, Device, Encoding, Model, Run, Sheet, Target, print_line
from wcp.io.guards import require_present
from wcp.io.run_files import require_finished


def evaluate(
    run: Run,
    data: Data,
    as_json: bool = Option(False, "--json", help="Print JSON; `error` is a fraction."),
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
    from wcp.io.gathering import gather
    from wcp.io.opening import open_sources

    classifier = load(run, model).set_params(device=device)
    sources = open_sources(data, "test", encoding, sheet)
    tested = gather(sources, target or classifier.run_.target.column, classifier.unlabeled)
    scores = classifier.evaluate(tested.X, tested.y)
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
