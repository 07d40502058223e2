"""wcp suggest"""

from pathlib import Path

from typer import Argument, BadParameter, Option

from wcp.cli import terminal
from wcp.cli.terminal import print_line
from wcp.common import limits
from wcp.common.options import SUGGESTIONS
from wcp.storage.guards import require_free, require_present
from wcp.storage.run_files import is_finished

_PATHS = "A run, if there is one yet. Then the data, and any sheets already filled in."


def suggest(
    paths: list[Path] = Argument(metavar="[RUN] DATA...", help=_PATHS),
    out: Path = Option(help="The sheet to write, such as next.csv."),
    count: int = Option(SUGGESTIONS, min=1, max=limits.SUGGESTIONS, help="How many rows to pick."),
    target: terminal.Target = None,
    classes: terminal.Classes = None,
    unlabeled: terminal.Unlabeled = None,
    ignore: terminal.Ignore = None,
    encoding: terminal.Encoding = None,
    sheet: terminal.Sheet = None,
    encoder: terminal.Encoder = None,
    seed: terminal.Seed = 0,
    overwrite: terminal.Overwrite = False,
    model: terminal.Model = None,
    device: terminal.Device = None,
) -> None:
    """Pick the rows most worth labeling next. With no run, a first batch that covers the data."""
    require_present(*paths)
    require_free(out, overwrite, inputs=paths)
    run = paths[0] if is_finished(paths[0]) else None
    data = paths if run is None else paths[1:]
    if not data:
        raise BadParameter("Name the data after the run.")
    from wcp.workflows.suggest import estimator_for_suggestions, write_suggestions

    estimator = estimator_for_suggestions(
        run,
        model=model,
        classes=classes,
        encoding=encoding,
        encoder=encoder,
        unlabeled=unlabeled,
        ignore=ignore,
        seed=seed,
        device=device,
    )
    table, page = write_suggestions(
        estimator,
        data,
        out,
        count,
        target=target,
        overwrite=overwrite,
        encoding=encoding,
        sheet=sheet,
    )
    print_line(
        f"Wrote {len(table)} rows to {out}. "
        f"Fill in {table.columns[0]!r}, and add it to `wcp train DATA`."
    )
    if page:
        print_line(f"Or label them by their thumbnails in {page}.")
