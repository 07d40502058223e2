"""The lists of the Review view: a class, a search, labels that look wrong, and novel rows."""

from typing import Any

import numpy as np
import pandas as pd

from wcp.app.rows import RowDisplay
from wcp.app.session import Session
from wcp.data.parsing.labels import loose_key
from wcp.report.points import clusters

_PAGE_SIZE = 60
_MAX_TEXT_LENGTH = 300


def review_page(
    session: Session, display: RowDisplay, *, shown: str, name: str, query: str, start: int
) -> dict[str, Any]:
    """Give one page of cards, and the length of the whole list.

    Parameters
    ----------
    session : Session
        The labels and the models.
    display : RowDisplay
        The rows.
    shown : {"wrong", "novel", ""}
        Whether to list the labels that look wrong, the rows that fit no class, or any rows.
    name : str
        The class or tag to list, the most doubtful rows first. It may be empty.
    query : str
        What the rows must hold. On its own it searches all the rows, and not only the sample.
    start : int
        How many cards to pass over.
    """
    table = _labels_and_guesses(session)
    if shown == "wrong":
        table = table.reindex(_suspect_rows(session))
    elif shown == "novel":
        group_by_row = _novel_groups(session)
        table = table.reindex(list(group_by_row)).assign(group=list(group_by_row.values()))
    elif name:
        has_name = table["names"].map(lambda names: loose_key(name) in map(loose_key, names))
        table = table[has_name.astype(bool)]
    if query:
        matches = display.search(query)
        table = table[table.index.isin(matches)] if shown or name else table.reindex(matches)

    page = table.iloc[start : start + _PAGE_SIZE].astype(object)
    facts_by_row = page.where(page.notna(), None).to_dict("index")
    cards = [
        display.describe(int(row), _MAX_TEXT_LENGTH) | facts for row, facts in facts_by_row.items()
    ]
    return {"total": len(table), "rows": cards}


def _labels_and_guesses(session: Session) -> pd.DataFrame:
    """Tabulate the sampled rows and then the labeled ones, with the `names` that each has."""
    annotations = session.annotations
    labels = pd.Series(annotations.all_labels(), dtype=object)
    table = _guesses(session)
    table = table.reindex(table.index.union(labels.index, sort=False)).assign(label=labels)

    def names_of(label: Any, guess: Any) -> list[Any]:
        if isinstance(label, str):
            return annotations.syntax.split(label)
        return guess if isinstance(guess, list) else [guess]

    names = list(map(names_of, table["label"], table["guess"]))
    table["names"] = pd.Series(names, index=table.index, dtype=object)
    is_labeled = table["label"].notna()
    return pd.concat([table[~is_labeled], table[is_labeled]])


def _guesses(session: Session) -> pd.DataFrame:
    """Tabulate the `guess` and the `confidence` of each sampled row, the least sure first."""
    refit = session.refit
    latest = refit or session.proxy_prediction
    if latest is None or latest.target is None:
        no_rows = pd.Index([], dtype=int)
        return pd.DataFrame({"guess": [], "confidence": []}, index=no_rows, dtype=object)

    guesses = map(session.annotations.syntax.shown, latest.target.cells(latest.predictions))
    # Only the full fit is calibrated, so the proxy model shows no confidence.
    confidence = None
    sort_key = latest.predictions.max(axis=1)
    if refit is not None and refit.target.has_confidence:
        confidence = refit.target.confidence(refit.predictions)
        sort_key = confidence
    column = pd.Series(list(guesses), index=latest.rows, dtype=object)
    table = pd.DataFrame({"guess": column, "confidence": confidence})
    return table.iloc[sort_key.argsort()]


def _suspect_rows(session: Session) -> list[int]:
    """List the rows whose labels are likelier wrong than right, and are still as the fit saw."""
    refit = session.refit
    if refit is None or refit.model.run_.held_out is None:
        return []
    held_out = refit.model.run_.held_out
    probability = held_out.label_error_probability
    order = probability.argsort(descending=True)
    suspects = held_out.rows[order][probability[order] > 0.5].tolist()
    labels = session.annotations.training_labels()
    return [row for row in suspects if row in labels and labels[row] == refit.labels.get(row)]


def _novel_groups(session: Session) -> dict[int, int]:
    """Cluster the unanswered novel rows, and give the number of each one's cluster."""
    refit = session.refit
    proxy = session.proxy
    if refit is None or proxy is None:
        return {}
    novel_rows = np.setdiff1d(refit.rows[refit.novel], list(session.annotations.entries))
    indices = np.flatnonzero(np.isin(proxy.rows, novel_rows))
    group_by_row = {}
    for number, cluster in enumerate(clusters(proxy.points[indices].numpy()), start=1):
        for row in proxy.rows[indices[cluster]]:
            group_by_row[row] = number
    return group_by_row
