"""wcp predict"""

from pathlib import Path
from typing import Annotated

import typer

from wcp.cli import terminal
from wcp.cli.terminal import say
from wcp.common.errors import InputError
from wcp.io.files import require_present
from wcp.io.run_files import require_finished
from wcp.labeling import sorting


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
        terminal.claim(out, overwrite, data)
    require_finished(run)
    require_present(data)
    if sort_into is not None:
        sorting.claim(sort_into, data)
    import pandas as pd

    from wcp import load
    from wcp.io.cells import spell
    from wcp.io.labels import codes_of, is_unlabeled
    from wcp.io.sheets import without_image_bytes
    from wcp.io.sources import open_source, path_columns, with_kept_answers
    from wcp.io.tables import write_changed, write_table

    classifier = load(run, model).set_params(device=device)
    classes, mark = classifier.classes_, classifier.unlabeled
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
    given = source.labels(target).rename(target)
    blank, filled = is_unlabeled(given, mark), guesses
    if fill or sort_into is not None:
        answered = codes_of(with_kept_answers(given, [source], run, mark), classes, mark)
        known = pd.Series(answered).map(pd.Series(classes, dtype=object))
        filled = given.mask(blank, known.where(known.notna(), guesses))

    if sort_into is not None:
        readable = confidence.notna()
        pairs = zip(examples[paths[0]][readable], filled[readable], strict=True)
        photos = {path: None if pd.isna(name) else spell(name) for path, name in pairs}
        sorting.sort_photos(photos, map(spell, classes), sort_into, overwrite)
        say(f"Copied {len(photos):,} photos into {sort_into}.")
    if out is None:
        return
    added = {} if fill else {"prediction": guesses, "confidence": confidence.round(6)}
    if probabilities:
        for name, column in zip(classes, chances.T, strict=True):
            added[f"probability_{spell(name)}"] = pd.Series(column, dtype=float).round(6)
    if fill:
        write_changed(source.file, {target: filled[blank], **added}, out)
        done = f"Filled {filled[blank].count():,} of {len(filled):,} rows in {out}"
    else:
        table = without_image_bytes(source.table).rename(columns={n: f"given_{n}" for n in added})
        write_table(pd.concat([table, pd.DataFrame(added)], axis=1), out)
        done = f"Wrote {len(table):,} rows to {out}"
    left = int((filled if fill else guesses).isna().sum())
    say(done + (f"; {left:,} are left blank." if left else "."))
