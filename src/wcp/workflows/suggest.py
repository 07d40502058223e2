"""Sending rows out to be labeled: a sheet, and for photos a page."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from wcp.common import InputError, limits
from wcp.common.options import AUDITED, SUGGESTIONS
from wcp.data.formats.class_lists import read_classes
from wcp.data.formats.delimited import escape_formulas
from wcp.data.formats.tables import write_table
from wcp.data.images.decoding import is_image
from wcp.data.own_columns import DRAW, GUESS
from wcp.data.parsing.cells import format_cell
from wcp.estimators import Estimator, PathLike, WCPClassifier, load
from wcp.report import pages
from wcp.sources.merged_data import MergedData
from wcp.sources.merging import merge_sources
from wcp.sources.opening import Paths, open_sources
from wcp.sources.source import Source
from wcp.storage.files import real_path, transaction
from wcp.targets.listing import as_listing
from wcp.training.runtime import Runtime
from wcp.workflows.outputs import require_output
from wcp.workflows.sheets import sheet_of

# This corner of the table is searched for images.
_ROWS_SEARCHED = 20
_COLUMNS_SEARCHED = 200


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
    """Write a sheet of the rows that are most worth labeling, as `wcp suggest` does.

    Parameters
    ----------
    model : WCPClassifier, WCPRegressor or WCPTagger
        The estimator. One that is not fitted picks a first batch that covers the data.
    path : path-like or sequence of path-like
        The data, and then any sheets that are already filled in.
    out : path-like
        The sheet to write, such as "next.csv".
    count : int, default 20
        The number of rows to pick.
    target : str, optional
        The column of labels. By default it is the one that the model learnt from.
    overwrite : bool, default False
        Whether to replace a file at `out`. An input is never replaced.
    encoding : str, optional
        The encoding of a text file, as in `wcp.read`.
    sheet : str, optional
        The sheet to read of a workbook.

    Returns
    -------
    table : pandas.DataFrame
        The sheet. Its first column is the one to fill in.
    page : pathlib.Path or None
        For photos, the page beside the sheet on which they can be labeled.

    Examples
    --------
    >>> import pandas as pd
    >>> import wcp
    >>> pd.DataFrame({"weight": [3, 24, 4, 25, 5, 26]}).to_csv("pets.csv", index=False)
    >>> table, page = wcp.write_suggestions(wcp.WCPClassifier(), "pets.csv", "next.csv", count=2)
    >>> list(table.columns)
    ['label', 'weight', 'wcp_row']
    """
    out = Path(out)
    sources = open_sources(path, "train", encoding, sheet)
    data = _with_known_labels(model, sources, target)
    page = _page_for(data.X, out)
    _require_outputs(out, page, overwrite, sources, model)

    rows = model.suggest(data.X, data.y, count)
    table = sheet_of(data, rows, out)
    if hasattr(model, "run_"):
        predictions = model.run_.predictions(data.X.iloc[rows], Runtime.pick(model.device).device)
        table.insert(0, GUESS, model.run_.target.cells(predictions))
    table.insert(0, data.y.name, None)
    _write_sheet(table, out, page, data.X, rows, classes=_choices(model, data))
    return table, page


def write_audit(
    model: Estimator,
    path: Paths,
    out: PathLike,
    count: int = AUDITED,
    overwrite: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[pd.DataFrame, Path | None]:
    """Write a sheet of unlabeled rows that are drawn at random, as `wcp audit` does.

    Once it is filled in, `Predictions` can promise a precision. It shows no predictions, which
    would sway whoever labels it.

    Parameters
    ----------
    model : WCPClassifier, WCPRegressor or WCPTagger
        A fitted estimator.
    path : path-like or sequence of path-like
        The data that will be predicted, and then any sheets that are already filled in.
    out : path-like
        The sheet to write, such as "audit.csv".
    count : int, default 60
        The number of rows to draw.
    overwrite : bool, default False
        Whether to replace a file at `out`. An input is never replaced.
    encoding : str, optional
        The encoding of a text file, as in `wcp.read`.
    sheet : str, optional
        The sheet to read of a workbook.

    Returns
    -------
    table : pandas.DataFrame
        The sheet. Its first column is the one to fill in, from the top down.
    page : pathlib.Path or None
        For photos, the page beside the sheet on which they can be labeled.

    Examples
    --------
    >>> import pandas as pd
    >>> import wcp
    >>> pets = pd.DataFrame({"weight": [3, 24, 4, 25], "label": ["cat", "dog", None, None]})
    >>> pets.to_csv("pets.csv", index=False)
    >>> model = wcp.WCPClassifier(steps=5, random_state=0).fit(*wcp.read("pets.csv"))
    >>> table, page = wcp.write_audit(model, "pets.csv", "audit.csv", count=2)
    >>> list(table.columns)
    ['label', 'weight', 'wcp_row', 'wcp_audit']
    """
    out = Path(out)
    sources = open_sources(path, "test", encoding, sheet)
    data = _with_known_labels(model, sources, target=None)
    page = _page_for(data.X, out)
    _require_outputs(out, page, overwrite, sources, model)

    rows = model.audit(data.X, data.y, count)
    table = sheet_of(data, rows, out)
    table[DRAW] = range(1, len(rows) + 1)
    table.insert(0, data.y.name, None)
    _write_sheet(table, out, page, data.X, rows, classes=_choices(model, data))
    return table, page


def estimator_for_suggestions(
    run: Path | None,
    *,
    model: str | None = None,
    classes: str | None = None,
    encoding: str | None = None,
    encoder: str | None = None,
    unlabeled: str | None = None,
    ignore: Sequence[str] | None = None,
    seed: int = 0,
    device: str | None = None,
) -> Estimator:
    """Load a `run`, or make an unfitted estimator, with the options of `wcp suggest`."""
    listing = read_classes(classes, encoding) if classes else None
    if run is None:
        estimator = WCPClassifier(classes=listing, encoder=encoder, unlabeled=None)
    else:
        estimator = load(run, model)
    return estimator.set_params(
        unlabeled=unlabeled or estimator.unlabeled,
        ignore=ignore or (),
        random_state=seed,
        device=device,
    )


def _with_known_labels(model: Estimator, sources: list[Source], target: str | None) -> MergedData:
    """Merge the `sources`, and add the annotations that the model was trained with."""
    if not hasattr(model, "run_"):
        return merge_sources(sources, target or None, model.unlabeled, need_target=False)
    run = model.run_
    data = merge_sources(sources, target or run.target.column, model.unlabeled, need_target=False)
    data.recall(run.sheet_labels, run.modality.names)
    return data


def _page_for(X: pd.DataFrame, out: Path) -> Path | None:
    """Name the page that goes beside the sheet, if the data has images."""
    if not X.iloc[:_ROWS_SEARCHED, :_COLUMNS_SEARCHED].map(is_image).any(axis=None):
        return None
    page = out.with_suffix(".html")
    # Some file systems do not tell upper case from lower.
    if str(real_path(page)).lower() == str(real_path(out)).lower():
        raise InputError(f"The labeling page would replace {out}. Name a sheet such as next.csv.")
    return page


def _require_outputs(
    out: Path, page: Path | None, overwrite: bool, sources: list[Source], model: Estimator
) -> None:
    require_output(out, overwrite, sources, model)
    if page is not None:
        require_output(page, overwrite, sources, model)


def _choices(model: Estimator, data: MergedData) -> list[str]:
    """Give the names that the sheet and the page offer."""
    if hasattr(model, "run_"):
        return model.run_.target.choices
    names = as_listing(getattr(model, "classes", None)) or data.y[data.origins.notna()].unique()
    return [format_cell(name) for name in names][: limits.CLASSES]


def _write_sheet(
    table: pd.DataFrame,
    out: Path,
    page: Path | None,
    X: pd.DataFrame,
    rows: np.ndarray,
    classes: list[str],
) -> None:
    """Write the `table` for those `rows` of `X` and its `page`, or neither."""
    with transaction():
        write_table(table, out, classes)
        if page is None:
            return
        header = escape_formulas(pd.Series(table.columns))
        cells = table.apply(escape_formulas).fillna("")
        # The page offers this sheet for download, with the labels filled in.
        download = {"name": f"{out.stem}-labeled.csv", "rows": np.vstack([header, cells]).tolist()}
        previews = pages.previews(X, rows)
        pages.render("labeling.html", page, previews=previews, classes=classes, sheet=download)
