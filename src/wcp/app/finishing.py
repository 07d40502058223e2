"""The end of a labeling: an ordinary run, and the table filled or the photos sorted."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from wcp.app.refit import Refit
from wcp.app.session import Session
from wcp.common import InputError
from wcp.estimators import load
from wcp.sources.source import Source
from wcp.targets import Target
from wcp.workflows.predict import Predictions

# A copy of any other table is written as CSV.
_KEPT_SUFFIXES = (".xlsx", ".tsv", ".parquet", ".jsonl")


class _Promise(NamedTuple):
    """The confidence from which rows are accepted, which may be infinite, and why."""

    threshold: float
    text: str


def usual_destination(source: Source, folder: Path, target_type: type[Target]) -> Path:
    """Propose a path that is still free, beside the photos or else beside the run."""
    suffix = source.path.suffix.lower()
    if source.is_folder and target_type.sorts_into_folders:
        suffix = ""
    elif suffix not in _KEPT_SUFFIXES:
        suffix = ".csv"
    neighbour = source.path.resolve() if source.is_folder else folder.resolve()
    stem = f"{source.path.resolve().stem}-labeled"
    destination = neighbour.with_name(f"{stem}{suffix}")
    number = 1
    while destination.exists():
        number += 1
        destination = neighbour.with_name(f"{stem}-{number}{suffix}")
    return destination


def finish(session: Session, source: Source, folder: Path, out: Path, unchecked: bool) -> str:
    """Train on all the labels, write the labeled copy to `out`, and say what it holds.

    Rows are accepted as the audit allows, or else if the user takes them `unchecked`.
    """
    refit = session.fit()
    session.update_certificate()
    promise = _promise(session, refit, unchecked)
    with session.fitting:  # No training may replace the run meanwhile.
        predictions = Predictions(load(folder), source, min_confidence=min(promise.threshold, 1))
    if promise.threshold == np.inf:
        predictions.guesses[:] = None

    if out.suffix:
        predictions.fill(out, status=True)
    elif out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Name another folder.")
    else:
        predictions.sort_into(out)

    counts = predictions.status().value_counts()
    summary = ", ".join(
        f"{counts.get(status, 0):,} {status}" for status in ("given", "accepted", "undecided")
    )
    return f"Wrote {out}: {summary}. {promise.text}".strip()


def _promise(session: Session, refit: Refit, unchecked: bool) -> _Promise:
    if not refit.target.has_confidence:
        return _Promise(0, "")
    aim = session.precision_text
    if session.is_certified:
        text = f"At least {aim} of the accepted are right, at 90% confidence."
        return _Promise(session.certificate.threshold, text)
    if unchecked:
        text = f"The model expects {aim} of the accepted to be right; no audit confirms it."
        return _Promise(refit.expected_threshold(session.precision, session.annotations), text)
    return _Promise(np.inf, "No audit supports accepting any yet.")
