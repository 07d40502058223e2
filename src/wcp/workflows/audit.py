"""What the filled-in sheets of `wcp audit` allow a run to promise."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wcp.common import InputError, log
from wcp.data.own_columns import DRAW
from wcp.data.parsing.labels import Origin
from wcp.estimators import Estimator
from wcp.sources.source import Source
from wcp.training.runtime import Runtime
from wcp.uncertainty.certificate import Certificate


def certify_by_audits(
    model: Estimator, data: Source, sheets: Sequence[Source], target: str, precision: float
) -> Certificate:
    """Certify a `precision` on `data`, by the audits among `sheets` and those stored in the run.

    Raises
    ------
    InputError
        If there is no audit, or if it allows no row to be accepted.
    """
    audited = _audited_rows(model, data, sheets, target)
    skipped = int((~audited.is_labeled).sum())
    if skipped:
        log.warning(f"{skipped:,} audited rows were skipped. They count as mistakes.")
    examples = data.examples(target).iloc[audited.row]
    codes = model.run_.target.encode(audited.label.to_numpy(), model.unlabeled)
    device = Runtime.pick(model.device).device
    certificate = model.run_.certificate(examples, codes, precision, device)
    if certificate.threshold == np.inf:
        message = certificate.shortfall(precision)
        if certificate.missing:
            message += f" `wcp audit RUN DATA SHEET --count {certificate.missing}` draws them."
        raise InputError(message)
    return certificate


def _audited_rows(
    model: Estimator, data: Source, sheets: Sequence[Source], target: str
) -> pd.DataFrame:
    """Give each audited row once, as its `key`, its `row` in the data, `label` and `is_labeled`.

    Identical rows share a key, and are told apart by their `occurrence`.
    """
    audits = [sheet for sheet in sheets if sheet.is_sheet and DRAW in sheet.own_columns]
    parts = [_rows_of_sheet(audit, model, data, target) for audit in audits]
    stored = _rows_of_store(model, data, target)
    if not stored.empty:
        parts.append(stored)
    if not parts:
        raise InputError(
            "A precision needs rows that were drawn at random. Fill in a sheet from `wcp audit`, "
            "and name it after the data."
        )
    # Sheets that were drawn apart share rows, and a label takes precedence over a blank.
    audited = pd.concat(parts).sort_values("is_labeled", kind="stable")
    return audited.drop_duplicates(["key", "occurrence"], keep="last")


def _rows_of_sheet(audit: Source, model: Estimator, data: Source, target: str) -> pd.DataFrame:
    """Give the rows of an audit's sheet, up to the last one drawn that has a label."""
    audit.target(target)  # This raises, where the labels would otherwise go unread.
    labels = audit.labels(target, model.unlabeled).labels
    codes = model.run_.target.encode(labels, model.unlabeled)
    rows = pd.DataFrame(
        {
            "key": audit.keys(target),
            "label": labels,
            "is_labeled": model.run_.target.is_labeled(codes),
            "draw": pd.to_numeric(audit.full_table[DRAW].astype(object), errors="coerce"),
        }
    )
    rows = rows[rows.draw <= rows.draw[rows.is_labeled].max()]
    matches = _best_rows(data, rows.key.drop_duplicates(), target, audit.key_columns(target))
    if lost := set(rows.key) - set(matches.key):
        raise InputError(
            f"{len(lost)} rows of {audit.path} are not in {data.path}. Audit that data."
        )
    return rows.assign(
        row=rows.key.map(matches.set_index("key").row).astype(int),
        occurrence=rows.groupby("key").cumcount(),
    )


def _rows_of_store(model: Estimator, data: Source, target: str) -> pd.DataFrame:
    """Give the rows of the data that were audited on the labeling page."""
    entries = model.run_.stored
    by_key = {key: entry.label for key, entry in entries.items() if entry.origin == Origin.AUDITED}
    if not by_key:
        return pd.DataFrame()
    rows = _best_rows(data, pd.Series(list(by_key)), target, model.run_.modality.names)
    labels = rows.key.map(by_key).astype(object)
    return rows.assign(label=labels, is_labeled=labels.notna(), occurrence=0)


def _best_rows(data: Source, keys: pd.Series, target: str, columns: Sequence[str]) -> pd.DataFrame:
    """Give each `key` that is in the data, with the one `row` that fits it best."""
    matches = data.find(keys, target, columns).sort_values("score")
    return matches.drop_duplicates("key", keep="last")[["key", "row"]]
