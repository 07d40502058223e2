"""The end of a labeling: an ordinary run, and the table filled or the photos sorted."""

from pathlib import Path

import numpy as np

from wcp.app.session import Session
from wcp.common import InputError
from wcp.estimators import load
from wcp.sources.source import Source
from wcp.workflows.predict import Predictions


def usual_destination(source: Source, folder: Path, task: str) -> Path:
    """Beside the run, and not there yet."""
    name, suffix = source.path.resolve().stem, source.path.suffix.lower()
    if source.is_folder and task == "classes":
        suffix = ""
    elif suffix not in (".xlsx", ".tsv", ".parquet", ".jsonl"):
        suffix = ".csv"
    beside = source.path.resolve() if source.is_folder else folder.resolve()
    places = (
        beside.with_name(f"{name}-labeled{f'-{n}' * (n > 1)}{suffix}") for n in range(1, 9999)
    )
    return next(place for place in places if not place.exists())


def finish(session: Session, source: Source, folder: Path, out: Path, unchecked: bool) -> str:
    """Rows are accepted as the audit allows, or else if the user takes them `unchecked`."""
    fitted, is_number = session.fit(), session.annotations.task == "number"
    session.judge()
    threshold, aim = session.certificate.threshold, f"{100 * session.precision:g}%"
    promise = f"At least {aim} of the accepted are right, at 90% confidence."
    if is_number:
        threshold, promise = 0, ""
    elif threshold == np.inf and unchecked:
        threshold = fitted.expected_threshold(session.precision, session.annotations)
        promise = f"The model expects {aim} of the accepted to be right; no audit confirms it."
    elif threshold == np.inf:
        promise = "No audit supports accepting any yet."
    with session.fitting:  # no training may replace the run meanwhile
        predictions = Predictions(load(folder), source, min(threshold, 1))
    if threshold == np.inf:
        predictions.guesses[:] = None
    if out.suffix:
        predictions.fill(out, status=True)
    elif out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Name another folder.")
    else:
        predictions.sort_into(out)
    counts = predictions.status().value_counts()
    told = ", ".join(
        f"{counts.get(kind, 0):,} {kind}" for kind in ("given", "accepted", "undecided")
    )
    return f"Wrote {out}: {told}. {promise}".strip()
