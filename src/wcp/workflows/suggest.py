"""Sending rows out to be labeled: a sheet, and for photos a page."""

from pathlib import Path

import numpy as np
import pandas as pd

from wcp.common import InputError, limits
from wcp.common.options import AUDITED, SUGGESTIONS
from wcp.data.formats.delimited import escaped
from wcp.data.formats.tables import write_table
from wcp.data.images.decoding import is_image
from wcp.data.own_columns import DRAW, GUESS, ROW_KEY
from wcp.data.parsing.cells import format_cell
from wcp.data.photo_columns import without_image_bytes
from wcp.estimators import Estimator, PathLike
from wcp.report import pages
from wcp.sources.merging import MergedData, merge_sources
from wcp.sources.opening import Paths, open_sources
from wcp.sources.source import Source
from wcp.storage.files import real, together
from wcp.targets.listing import as_listing
from wcp.training.runtime import Runtime
from wcp.workflows.outputs import require_output


def write_suggestions(
    model: Estimator,
    path: Paths,
    out: PathLike,
    count: int = SUGGESTIONS,
    target: str | None = None,
    overwrite: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[pd.DataFrame, Path | None]:
    """Write the rows at `path` that are most worth labeling, as `wcp suggest` does.

    The `model` need not be fitted. Returns the sheet, and for photos the page that is beside it.
    `encoding` and `sheet` are as in `wcp.read`.
    """
    sources = open_sources(path, "train", encoding, sheet)
    return _write_sheet(model, sources, Path(out), count, target, overwrite, audit=False)


def write_audit(
    model: Estimator,
    path: Paths,
    out: PathLike,
    count: int = AUDITED,
    overwrite: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[pd.DataFrame, Path | None]:
    """Write rows drawn at random, as `wcp audit` does. They show no guess, which would sway."""
    sources = open_sources(path, "test", encoding, sheet)
    return _write_sheet(model, sources, Path(out), count, None, overwrite, audit=True)


def _write_sheet(
    model: Estimator,
    sources: list[Source],
    out: Path,
    count: int,
    target: str | None,
    overwrite: bool,
    audit: bool,
) -> tuple[pd.DataFrame, Path | None]:
    run, mark = getattr(model, "run_", None), model.unlabeled
    data = merge_sources(sources, target or (run and run.target.column), mark, need_target=False)
    if run:
        data.recall(run.sheet_labels, run.modality.names)
    X, y = data.X, data.y
    page = out.with_suffix(".html") if X.iloc[:20, :200].map(is_image).any(axis=None) else None
    if page and str(real(page)).lower() == str(real(out)).lower():
        raise InputError(f"The labeling page would replace {out}. Name a sheet such as next.csv.")
    for file in filter(None, (out, page)):
        require_output(file, overwrite, sources, model)

    rows = (model.audit if audit else model.suggest)(X, y, count)
    table = sheet_of(data, rows, out)
    if audit:
        table[DRAW] = range(1, len(rows) + 1)
    elif run:
        table.insert(
            0,
            GUESS,
            run.target.cells(run.predictions(X.iloc[rows], Runtime.pick(model.device).device)),
        )
    table.insert(0, y.name, None)
    listed = as_listing(getattr(model, "classes", None)) or y[data.origins.notna()].unique()
    classes = run.target.choices if run else list(map(format_cell, listed))[: limits.CLASSES]
    with together():
        write_table(table, out, classes)
        if page:
            header, cells = escaped(pd.Series(table.columns)), table.apply(escaped).fillna("")
            saved = {"name": f"{out.stem}-labeled.csv", "rows": np.vstack([header, cells]).tolist()}
            previews = pages.previews(X, rows)
            pages.render("labeling.html", page, previews=previews, classes=classes, sheet=saved)
    return table, page


def sheet_of(data: MergedData, rows: np.ndarray, out: Path) -> pd.DataFrame:
    """Some `rows` of the data as the user knows them, each with its key and no label."""
    parts = []
    for source, places in data.places.loc[rows].groupby("source", sort=False):
        table = source.without_labels(str(data.y.name), True).assign(**source.folders_from(out))
        parts.append(without_image_bytes(table.iloc[places.row]).set_axis(places.index))
    return pd.concat(parts).loc[rows].assign(**{ROW_KEY: data.keys(rows)}).reset_index(drop=True)
