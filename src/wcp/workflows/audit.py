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


def certified(
    model: Estimator, data: Source, sheets: Sequence[Source], target: str, precision: float
) -> Certificate:
    """It raises unless some rows can be accepted."""
    audits = [sheet for sheet in sheets if sheet.is_sheet and DRAW in sheet.own]
    parts = [_checked(audit, model, data, target) for audit in audits]
    stored = {k: e.label for k, e in model.run_.stored.items() if e.origin == Origin.AUDITED}
    if stored:
        places = data.find(pd.Series(list(stored)), target, model.run_.modality.names)
        rows = places.sort_values("score").drop_duplicates("key", keep="last")[["key", "row"]]
        labels = rows.key.map(stored).astype(object)
        parts += [rows.assign(label=labels, given=labels.notna(), copy=0)] * bool(len(rows))
    if not parts:
        raise InputError(
            "A precision needs rows that were drawn at random. Fill in a sheet from `wcp audit`, "
            "and name it after the data."
        )
    checked = pd.concat(parts)
    # Sheets that were drawn apart share rows, and an answer goes before a blank.
    checked = checked.sort_values("given", kind="stable")
    checked = checked.drop_duplicates(["key", "copy"], keep="last")
    if skipped := int((~checked.given).sum()):
        log.warning(f"{skipped:,} audited rows were skipped. They count as mistakes.")
    examples, device = data.examples(target).iloc[checked.row], Runtime.pick(model.device).device
    codes = model.run_.target.encode(checked.label.to_numpy(), model.unlabeled)
    found = model.run_.certificate(examples, codes, precision, device)
    if found.threshold == np.inf:
        more = f" `wcp audit RUN DATA SHEET --count {found.missing}` draws them."
        raise InputError(found.shortfall(precision) + more * bool(found.missing))
    return found


def _checked(audit: Source, model: Estimator, data: Source, target: str) -> pd.DataFrame:
    """Each audited `row` of the data and its `label`, as far as the sheet was filled in."""
    audit.target(target)  # or its answers would go unread
    labels, kind = audit.labels(target, model.unlabeled)[0], model.run_.target
    given = kind.is_labeled(kind.encode(labels, model.unlabeled))
    turns = pd.to_numeric(audit.whole[DRAW].astype(object), errors="coerce")
    rows = pd.DataFrame({"key": audit.keys(target), "label": labels, "given": given, "turn": turns})
    rows = rows[rows.turn <= rows.turn[rows.given].max()]
    found = data.find(rows.key.drop_duplicates(), target, list(audit.without_labels(target, True)))
    places = found.sort_values("score").drop_duplicates("key", keep="last").set_index("key").row
    if len(lost := set(rows.key) - set(places.index)):
        raise InputError(
            f"{len(lost)} rows of {audit.path} are not in {data.path}. Audit that data."
        )
    return rows.assign(row=rows.key.map(places).astype(int), copy=rows.groupby("key").cumcount())
