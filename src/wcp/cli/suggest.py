"""wcp suggest"""

from pathlib import Path
from typing import Annotated

import typer

from wcp.cli import terminal
from wcp.cli.terminal import say
from wcp.common import limits
from wcp.common.options import SUGGESTIONS
from wcp.io.files import require_present
from wcp.io.run_files import is_finished


def suggest(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="[RUN] DATA...",
            help="A run, if there is one yet. Then the data, and any sheets already filled in.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The sheet to write, such as next.csv.")],
    count: Annotated[
        int, typer.Option(min=1, max=limits.SUGGESTIONS, help="How many rows to pick.")
    ] = SUGGESTIONS,
    target: terminal.Target = None,
    unlabeled: terminal.Unlabeled = None,
    ignore: terminal.Ignore = None,
    encoder: terminal.Encoder = None,
    seed: terminal.Seed = 0,
    overwrite: terminal.Overwrite = False,
    model: terminal.Model = None,
    device: terminal.Device = None,
) -> None:
    """Pick the rows most worth labeling next. With no run, a first batch that covers the data."""
    require_present(*paths)
    terminal.claim(out, overwrite, *paths)
    trained = is_finished(paths[0])
    if trained and len(paths) == 1:
        raise typer.BadParameter("Name the data after the run.")
    from wcp import WCPClassifier, load
    from wcp.io.images import is_image
    from wcp.io.labels import is_unlabeled
    from wcp.io.sheets import GUESS
    from wcp.io.sources import gather, open_source, sheet_of, with_kept_answers
    from wcp.io.tables import write_table
    from wcp.run.report import write_labeling_page

    classifier = (
        load(paths[0], model) if trained else WCPClassifier(encoder=encoder, unlabeled=None)
    )
    classifier.set_params(
        device=device, random_state=seed, unlabeled=unlabeled or classifier.unlabeled
    )
    sources = [open_source(path, "train") for path in paths[trained:]]
    X, y = gather(
        sources,
        target or getattr(classifier, "target_", None),
        classifier.unlabeled,
        need_target=False,
    )
    if trained:
        y = with_kept_answers(y, sources, paths[0], classifier.unlabeled)
    classifier.set_params(ignore=terminal.column_names(ignore, list(X.columns)))
    page = out.with_suffix(".html") if X.iloc[:20, :200].map(is_image).any(axis=None) else None
    if page:
        terminal.claim(page, overwrite, *paths)

    rows = classifier.suggest(X, y, count)
    sheet = sheet_of(sources, str(y.name), rows)
    if trained:
        sheet.insert(0, GUESS, classifier.predict(X.iloc[rows]))
    sheet.insert(0, y.name, None)
    write_table(sheet, out)
    say(f"Wrote {len(sheet)} rows to {out}. Fill in {y.name!r}, and add it to `wcp train DATA`.")
    if page:
        known = y[~is_unlabeled(y, classifier.unlabeled)].unique()
        write_labeling_page(
            page,
            sheet,
            X.iloc[rows],
            getattr(classifier, "classes_", known),
            f"{out.stem}-labeled.csv",
        )
        say(f"Or label them by their thumbnails in {page}.")
