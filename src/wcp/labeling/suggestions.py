"""Sending rows out to be labeled: a sheet, and for photos a page."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from wcp.common.options import SUGGESTIONS
from wcp.estimators import PathLike, WCPClassifier
from wcp.io import sheets
from wcp.io.cells import spell
from wcp.io.delimited import escaped
from wcp.io.files import require_free
from wcp.io.images import is_image
from wcp.io.labels import is_unlabeled
from wcp.io.sources import Paths, Source, gather, open_sources, with_answers
from wcp.io.tables import write_table
from wcp.run import pages


def write_suggestions(
    model: WCPClassifier,
    path: Paths,
    out: PathLike,
    count: int = SUGGESTIONS,
    target: str | None = None,
    overwrite: bool = False,
) -> tuple[pd.DataFrame, Path | None]:
    """Write the rows at `path` that are most worth labeling, as `wcp suggest` does.

    The `model` need not be fitted. Returns the sheet, and for photos the page that is beside it.
    """
    sources, out = open_sources(path, "train"), Path(out)
    run, mark = getattr(model, "run_", None), model.unlabeled
    X, y = gather(sources, target or (run and run.target.column), mark, need_target=False)
    y = with_answers(y, sources, run.sheet_labels if run else {}, mark)
    page = out.with_suffix(".html") if X.iloc[:20, :200].map(is_image).any(axis=None) else None
    for file in filter(None, (out, page)):
        require_free(file, overwrite, *(source.path for source in sources))

    rows = model.suggest(X, y, count)
    sheet = _sheet_of(sources, str(y.name), rows)
    if run:
        sheet.insert(0, sheets.GUESS, model.predict(X.iloc[rows]))
    sheet.insert(0, y.name, None)
    write_table(sheet, out)
    if page:
        classes = map(spell, model.classes_ if run else y[~is_unlabeled(y, mark)].unique())
        header, cells = escaped(pd.Series(sheet.columns)), sheet.apply(escaped).fillna("")
        saved = {"name": f"{out.stem}-labeled.csv", "rows": np.vstack([header, cells]).tolist()}
        previews = pages.previews(X, rows)
        pages.render("labeling.html", page, previews=previews, classes=classes, sheet=saved)
    return sheet, page


def _sheet_of(sources: Sequence[Source], target: str, rows: np.ndarray) -> pd.DataFrame:
    """Some `rows` of the gathered data as the user knows them, each with its key and no label."""
    parts, first = [], 0
    for source in (source for source in sources if not source.is_sheet):
        own = rows[(rows >= first) & (rows < first + len(source.table))]
        chosen = source.without_labels(target).iloc[own - first]
        keys = {sheets.ROW_KEY: source.keys(target, own - first)}
        parts.append(sheets.without_image_bytes(chosen).assign(**keys).set_axis(own))
        first += len(source.table)
    return pd.concat(parts).loc[rows].reset_index(drop=True)
