"""wcp predict"""

from pathlib import Path

from typer import Argument, Option

from wcp.cli.terminal import Data, Device, Encoding, Model, Overwrite, Run, Sheet, print_line
from wcp.common import InputError
from wcp.storage.guards import require_free, require_outside, require_present
from wcp.storage.run_files import require_finished


def predict(
    run: Run,
    data: Data,
    sheets: list[Path] = Argument(None, metavar="[AUDIT]...", help="Filled-in sheets."),
    out: Path | None = Option(None, help="A .csv, .tsv, .xlsx, .jsonl or .parquet file."),
    probabilities: bool = Option(False, "--probabilities", help="Add each class's probability."),
    fill: bool = Option(False, "--fill", help="Write the table itself, with its blanks filled."),
    min_confidence: float = Option(0.0, min=0, max=1, help="Leave rows below it blank."),
    precision: float | None = Option(
        None, help="Accept only what an audit shows to be this right."
    ),
    sort_into: Path | None = Option(None, metavar="DIR", help="Copy photos into class folders."),
    overwrite: Overwrite = False,
    encoding: Encoding = None,
    sheet: Sheet = None,
    model: Model = None,
    device: Device = None,
) -> None:
    """Predict for every row or photo, in order, each with its confidence or its interval."""
    sheets = sheets or []
    if out is None and fill:
        raise InputError("--fill writes a copy of your table. Name it with --out.")
    if out is None and sort_into is None:
        raise InputError("Say where the predictions go, with --out or --sort-into.")
    if out is not None:
        require_free(out, overwrite, [data, *sheets])
    require_finished(run)
    require_present(data, *sheets)
    if sort_into is not None:
        require_outside(sort_into, data)
    from wcp import Predictions, load, stream_predictions
    from wcp.data.formats.chunks import comes_in_pieces
    from wcp.training import ranks

    estimator = load(run, model).set_params(device=device)
    with ranks.joined(), ranks.in_step():
        ranks.agreed(0)  # every rank has made its checks before the first one writes
        leader = ranks.writes()
        if out and not (fill or sort_into or precision) and comes_in_pieces(data, out):
            choices = min_confidence, probabilities, overwrite, encoding
            counts = stream_predictions(estimator, data, out, *choices)
            if leader:
                told = (
                    "Wrote {rows:,} rows to {out}; {blank:,} are left blank, and {novel:,} novel."
                )
                print_line(told.format(out=out, **counts))
            return
        predictions = Predictions(
            estimator, data, min_confidence, sheets, encoding, sheet, precision
        )
    if not leader:
        return
    if precision is not None:
        found, share = predictions.certificate, predictions.guesses.notna().mean()
        promise = f"At least {100 * precision:g}% of them are right"
        if predictions.margin is None:
            print_line(
                f"Accepted {share:.1%} of the rows, from a confidence of {found.threshold:.4f}."
            )
        else:
            margin = estimator.evidence_.spelled(predictions.margin)
            promise += f" to within {margin}"
        print_line(f"{promise}, at 90% confidence, by an audit of {found.rows:,} rows.")
    if novel := int(predictions.novel.sum()):
        print_line(f"{novel:,} rows are unlike the labeled ones.")
    if sort_into is not None:
        copied = predictions.sort_into(sort_into, overwrite)
        print_line(f"Copied {copied:,} photos into {sort_into}.")
    if out is None:
        return
    written = predictions.guesses
    if fill:
        written = predictions.fill(out, probabilities, overwrite)
        done = f"Filled {written.count():,} of {len(predictions.guesses):,} rows in {out}"
    else:
        predictions.write(out, probabilities, overwrite)
        done = f"Wrote {len(written):,} rows to {out}"
    left = int(written.isna().sum())
    print_line(done + (f"; {left:,} are left blank." if left else "."))
