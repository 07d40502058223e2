"""wcp predict"""

from pathlib import Path
from typing import Annotated

import typer

from wcp.cli import terminal
from wcp.cli.terminal import print_line
from wcp.common.errors import InputError
from wcp.io.files import require_free, require_outside, require_present
from wcp.io.run_files import require_finished


def predict(
    run: terminal.Run,
    data: terminal.Data,
    out: Annotated[
        Path | None, typer.Option(help="A .csv, .tsv, .xlsx, .jsonl or .parquet file.")
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each class's probability.")
    ] = False,
    fill: Annotated[
        bool, typer.Option("--fill", help="Write the table itself, with its blank labels filled.")
    ] = False,
    min_confidence: Annotated[
        float, typer.Option(min=0, max=1, help="Leave rows below it blank.")
    ] = 0.0,
    sort_into: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy photos into class folders.")
    ] = None,
    overwrite: terminal.Overwrite = False,
    model: terminal.Model = None,
    device: terminal.Device = None,
) -> None:
    """Predict a class for every row or photo.

    Writes one row per input, in order, with its prediction and confidence.
    """
    if out is None and fill:
        raise InputError("--fill writes a copy of your table. Name it with --out.")
    if out is None and sort_into is None:
        raise InputError("Say where the predictions go, with --out or --sort-into.")
    if out is not None:
        require_free(out, overwrite, data)
    require_finished(run)
    require_present(data)
    if sort_into is not None:
        require_outside(sort_into, data)
    from wcp import Predictions, load

    predictions = Predictions(load(run, model).set_params(device=device), data, min_confidence)
    if sort_into is not None:
        print_line(
            f"Copied {predictions.sort_into(sort_into, overwrite):,} photos into {sort_into}."
        )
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
