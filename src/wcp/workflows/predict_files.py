"""Predicting from files into files, as `wcp predict` does it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wcp.data.formats.chunks import should_stream
from wcp.estimators import Estimator
from wcp.training import ranks
from wcp.uncertainty.certificate import Certificate
from wcp.workflows.predict import Predictions
from wcp.workflows.streaming import stream_predictions


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """The options of `wcp predict` that say what to read and what to write."""

    data: Path
    sheets: Sequence[Path] = ()
    out: Path | None = None
    probabilities: bool = False
    fill: bool = False
    min_confidence: float = 0.0
    precision: float | None = None
    sort_into: Path | None = None
    overwrite: bool = False
    encoding: str | None = None
    sheet: str | None = None


@dataclass(kw_only=True)
class PredictResult:
    """What was predicted and written.

    Attributes
    ----------
    rows, accepted, novel : int
        The number of rows, of those whose prediction was accepted, and of those that are novel.
    written, blank : int
        The number of predictions or labels that went into `out`, and of those left blank there.
    photos : int
        The number of photos that were sorted.
    streamed : bool
        Whether the table was read a piece at a time.
    certificate, margin
        With a precision, these are the attributes of `Predictions`.
    """

    rows: int
    accepted: int
    novel: int
    written: int = 0
    blank: int = 0
    photos: int = 0
    streamed: bool = False
    certificate: Certificate | None = None
    margin: float | None = None


def predict_files(model: Estimator, options: PredictOptions) -> PredictResult | None:
    """Predict for the data, and write what `options` ask for. Only the first rank has a result."""
    with ranks.joined(), ranks.in_step():
        ranks.agreed(0)  # Every rank has made its checks before the first one writes.
        is_leader = ranks.writes()
        needs_all_rows = options.fill or options.sort_into or options.precision
        if options.out and not needs_all_rows and should_stream(options.data, options.out):
            result = _stream(model, options, options.out)
            return result if is_leader else None
        predictions = Predictions(
            model,
            options.data,
            min_confidence=options.min_confidence,
            sheets=options.sheets,
            encoding=options.encoding,
            sheet=options.sheet,
            precision=options.precision,
        )
    return _write(predictions, options) if is_leader else None


def _stream(model: Estimator, options: PredictOptions, out: Path) -> PredictResult:
    counts = stream_predictions(
        model,
        options.data,
        out,
        min_confidence=options.min_confidence,
        probabilities=options.probabilities,
        overwrite=options.overwrite,
        encoding=options.encoding,
    )
    accepted = counts["rows"] - counts["blank"]
    return PredictResult(
        rows=counts["rows"],
        accepted=accepted,
        novel=counts["novel"],
        written=accepted,
        blank=counts["blank"],
        streamed=True,
    )


def _write(predictions: Predictions, options: PredictOptions) -> PredictResult:
    result = PredictResult(
        rows=len(predictions.guesses),
        accepted=int(predictions.guesses.count()),
        novel=int(predictions.novel.sum()),
    )
    if options.precision is not None:
        result.certificate = predictions.certificate
        result.margin = predictions.margin
    if options.sort_into is not None:
        result.photos = predictions.sort_into(options.sort_into, options.overwrite)
    if options.out is None:
        return result

    if options.fill:
        cells = predictions.fill(options.out, options.probabilities, options.overwrite)
    else:
        predictions.write(options.out, options.probabilities, options.overwrite)
        cells = predictions.guesses
    result.written = int(cells.count())
    result.blank = int(cells.isna().sum())
    return result
