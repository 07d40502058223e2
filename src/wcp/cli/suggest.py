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
    require_free(out, overwrite, paths)
    trained = is_finished(paths[0])
    if trained and len(paths) == 1:
        raise BadParameter("Name the data after the run.")
    from wcp import WCPClassifier, load, write_suggestions
    from wcp.data.formats.class_lists import read_classes

    unfitted = WCPClassifier(
        classes=classes and read_classes(classes, encoding), encoder=encoder, unlabeled=None
    )
    estimator = load(paths[0], model) if trained else unfitted
    mark = unlabeled or estimator.unlabeled
    estimator.set_params(device=device, random_state=seed, unlabeled=mark, ignore=ignore or ())
    rows, page = write_suggestions(
        estimator, paths[trained:], out, count, target, overwrite, encoding, sheet
    )
    task = f"Fill in {rows.columns[0]!r}, and add it to `wcp train DATA`."
    print_line(f"Wrote {len(rows)} rows to {out}. {task}")
    if page:
        print_line(f"Or label them by their thumbnails in {page}.")
