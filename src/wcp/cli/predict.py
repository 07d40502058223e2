"""wcp predict"""

import filecmp
import itertools
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wcp.cli import terminal
from wcp.cli.terminal import say
from wcp.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_UNSAFE_IN_NAMES = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^\.')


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
    """Write one row per input, in order, with its prediction and confidence."""
    if out is None and sort_into is None:
        raise InputError("Say where the predictions go, with --out or --sort-into.")
    if out is not None:
        terminal.claim(out, overwrite, data)
    import pandas as pd

    from wcp import load
    from wcp.data.cells import spell
    from wcp.data.labels import is_unlabeled
    from wcp.data.sheets import without_image_bytes
    from wcp.data.sources import open_source, path_columns
    from wcp.data.tables import write_table

    classifier = load(run, model).set_params(device=device)
    source = open_source(data, "test")
    target = source.optional_target(classifier.target_ or "label") or classifier.target_ or "label"
    examples = source.examples(target)
    paths = path_columns(examples)
    if sort_into is not None and not paths:
        raise InputError("--sort-into needs photos in files: a folder, or a table of paths.")

    chances = classifier.predict_proba(examples)
    confidence = pd.Series(chances.max(1), dtype=float)
    guesses = pd.Series(classifier.decide(chances), dtype=object).where(
        confidence >= min_confidence, None
    )
    given = source.labels(target)
    filled = given.mask(is_unlabeled(given, classifier.unlabeled), guesses)

    if out is not None:
        added = {} if fill else {"prediction": guesses, "confidence": confidence.round(6)}
        if probabilities:
            names = [f"probability_{spell(name)}" for name in classifier.classes_]
            added |= dict(zip(names, chances.T.astype(float).round(6), strict=True))
        table = (
            source.table if fill and out.suffix == ".parquet" else without_image_bytes(source.table)
        )
        if fill:
            table = table.assign(**{target: filled})
        table = table.rename(columns={name: f"given_{name}" for name in added})
        table = pd.concat([table, pd.DataFrame(added, index=table.index)], axis=1)
        write_table(table, out, source.table.attrs.get("separator") if fill else None)
        blank = int((filled if fill else guesses).isna().sum())
        say(
            f"Wrote {len(table):,} rows to {out}"
            + (f"; {blank:,} are left blank." if blank else ".")
        )
    if sort_into is not None:
        readable = confidence.notna()
        _sort_photos(
            examples[paths[0]][readable], filled[readable].map(spell, na_action="ignore"), sort_into
        )
        say(f"Copied {readable.sum():,} photos into {sort_into}.")


def _sort_photos(paths: "pd.Series", classes: "pd.Series", root: Path) -> None:
    for path, name in zip(map(Path, paths), classes.fillna("unlabeled"), strict=True):
        # A class is one folder's name, never a way out of `root`.
        folder = root / _UNSAFE_IN_NAMES.sub(lambda match: f"%{ord(match[0]):02X}", name)
        folder.mkdir(parents=True, exist_ok=True)
        for attempt in itertools.count(1):
            copy = folder / (path.name if attempt == 1 else f"{path.stem}-{attempt}{path.suffix}")
            if not copy.exists():
                shutil.copy2(path, copy)
            if filecmp.cmp(path, copy, shallow=False):
                break
