"""wcp audit"""

from pathlib import Path

from typer import Argument, Option

from wcp.cli import terminal
from wcp.cli.terminal import print_line
from wcp.common import limits
from wcp.common.options import AUDITED
from wcp.storage.guards import require_free, require_present
from wcp.storage.run_files import require_finished

_DATA = "The data that you will predict. Then any sheets already filled in."


def audit(
    run: terminal.Run,
    data: list[Path] = Argument(metavar="DATA...", help=_DATA),
    out: Path = Option(help="The sheet to write, such as audit.csv."),
    count: int = Option(AUDITED, min=1, max=limits.SUGGESTIONS, help="How many rows to draw."),
    overwrite: terminal.Overwrite = False,
    encoding: terminal.Encoding = None,
    sheet: terminal.Sheet = None,
    model: terminal.Model = None,
    device: terminal.Device = None,
) -> None:
    """Draw random rows to check. With their labels, predict --precision makes a promise."""
    require_finished(run)
    require_present(*data)
    require_free(out, overwrite, inputs=[run, *data])
    from wcp import load, write_audit

    estimator = load(run, model).set_params(device=device)
    table, page = write_audit(
        estimator, data, out, count, overwrite=overwrite, encoding=encoding, sheet=sheet
    )
    print_line(
        f"Wrote {len(table)} rows to {out}. Fill in {table.columns[0]!r} in order, "
        f"then `wcp predict RUN DATA {out} --precision 0.95`."
    )
    if page:
        print_line(f"Or label them by their thumbnails in {page}.")
