"""wcp predict"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Argument, Option

from wcp.cli.terminal import Data, Device, Encoding, Model, Overwrite, Run, Sheet, print_line
from wcp.common import InputError
from wcp.storage.guards import require_free, require_outside, require_present
from wcp.storage.run_files import require_finished

if TYPE_CHECKING:
    from wcp.workflows.predict_files import PredictOptions, PredictResult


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
        require_free(out, overwrite, inputs=[data, *sheets])
    require_finished(run)
    require_present(data, *sheets)
    if sort_into is not None:
        require_outside(sort_into, data)
    from wcp import load
    from wcp.workflows.predict_files import PredictOptions, predict_files

    estimator = load(run, model).set_params(device=device)
    options = PredictOptions(
        data=data,
        sheets=sheets,
        out=out,
        probabilities=probabilities,
        fill=fill,
        min_confidence=min_confidence,
        precision=precision,
        sort_into=sort_into,
        overwrite=overwrite,
        encoding=encoding,
        sheet=sheet,
    )
    result = predict_files(estimator, options)
    if result is None:
        return
    if precision is not None:
        _print_promise(result, precision, format_error=estimator.evidence_.format_error)
    _print_outputs(result, options)


def _print_promise(
    result: "PredictResult", precision: float, format_error: Callable[[float], str]
) -> None:
    certificate = result.certificate
    if certificate is None:
        return
    promise = f"At least {100 * precision:g}% of them are right"
    if result.margin is None:
        print_line(
            f"Accepted {result.accepted / result.rows:.1%} of the rows, "
            f"from a confidence of {certificate.threshold:.4f}."
        )
    else:
        promise += f" to within {format_error(result.margin)}"
    print_line(f"{promise}, at 90% confidence, by an audit of {certificate.rows:,} rows.")


def _print_outputs(result: "PredictResult", options: "PredictOptions") -> None:
    if result.streamed:
        print_line(
            f"Wrote {result.rows:,} rows to {options.out}; "
            f"{result.blank:,} are left blank, and {result.novel:,} novel."
        )
        return
    if result.novel:
        print_line(f"{result.novel:,} rows are unlike the labeled ones.")
    if options.sort_into is not None:
        print_line(f"Copied {result.photos:,} photos into {options.sort_into}.")
    if options.out is None:
        return
    blank = f"; {result.blank:,} are left blank" if result.blank else ""
    if options.fill:
        print_line(f"Filled {result.written:,} of {result.rows:,} rows in {options.out}{blank}.")
    else:
        print_line(f"Wrote {result.rows:,} rows to {options.out}{blank}.")
