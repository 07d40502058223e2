"""The page that says how a fit went."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wcp.common import InputError
from wcp.data.examples import Examples
from wcp.data.parsing.cells import format_cell
from wcp.report import pages
from wcp.report.sample import MAX_CHART_POINTS, summarise_sample
from wcp.run import evaluation
from wcp.run.model import HeldOutLabels, Run
from wcp.targets import Metrics, Target
from wcp.targets.metrics import summary
from wcp.training.runtime import Runtime

_MAX_SUSPECT_LABELS = 24
# A larger confusion matrix cannot be read, so its commonest mistakes stand in for it.
_MAX_CLASSES_IN_MATRIX = 30
_MAX_MISTAKES = 15


class _Scatter(NamedTuple):
    """Labels against predictions, scaled from `low` and `high` to the unit square."""

    low: float
    high: float
    points: np.ndarray


class _Curve(NamedTuple):
    """A figure of the training's history, scaled from 0 and `top` to the unit square."""

    title: str
    top: float
    points: np.ndarray


class _Mistake(NamedTuple):
    label: str
    prediction: str
    rows: int


def write_report(
    path: Path, run: Run, examples: Examples, codes: np.ndarray, tested: Metrics | None, on: Runtime
) -> Metrics | None:
    """Write the page about a run.

    Parameters
    ----------
    path : Path
        The file to write.
    run : Run
        The fit.
    examples : DataFrame or ndarray
        The rows that it was fitted on.
    codes : ndarray
        Their labels, as the run's target encodes them.
    tested : dict or None
        The metrics on test data, if there is any.
    on : Runtime
        Where the model works.

    Returns
    -------
    dict or None
        The metrics that the page shows: the `tested` ones, or else those of the held-out labels.
    """
    target = run.target
    if target.is_unknown(codes).any():
        raise InputError("A report needs the X and y that the model was fitted on.")
    table = run.modality.table(examples)

    metrics = tested
    suspects = []
    label_vectors = np.empty((0, len(target.names)))
    predictions = np.empty((0, len(target.names)))
    held_out = run.held_out
    if held_out is not None and len(held_out.rows):
        label_vectors = target.label_vectors(held_out.labels).numpy()
        predictions = held_out.predictions.numpy()
        labels = target.decide(label_vectors)
        weights = held_out.weights.numpy()
        metrics = tested or target.evaluate(predictions, labels, mark=None, weights=weights)
        if _is_same_data(held_out, codes):
            suspects = _suspect_labels(table, held_out, target)
    charts = target.charts(codes, (label_vectors, predictions))

    pages.render(
        "report.html",
        path,
        run=run,
        label_count=target.is_labeled(codes).sum(),
        class_counts=charts.get("class_counts"),
        scatter=_scatter(charts.get("value_pairs")),
        sample=summarise_sample(run, examples, table, codes, on),
        metrics=metrics,
        summary=summary(metrics) if metrics else None,
        tested=bool(tested),
        mistakes=_commonest_mistakes(metrics),
        suspects=suspects,
        learners=evaluation.learners(run),
        curves=[_curve(run, "loss", "Training loss"), _curve(run, "rate", "Learning rate")],
    )
    return metrics


def _is_same_data(held_out: HeldOutLabels, codes: np.ndarray) -> bool:
    """Tell whether the held-out labels are at the rows where the fit saw them."""
    rows = held_out.rows.numpy()
    return rows.max() < len(codes) and np.array_equal(codes[rows], held_out.labels.numpy())


def _suspect_labels(
    table: pd.DataFrame, held_out: HeldOutLabels, target: Target
) -> list[pages.Preview]:
    """Preview the rows whose labels are likelier wrong than right, the likeliest first."""
    predictions = held_out.predictions.numpy()
    probability = held_out.label_error_probability.numpy()
    labels = target.cells(target.label_vectors(held_out.labels).numpy())
    is_suspect = (probability > 0.5) & (labels != target.cells(predictions))
    order = (-probability).argsort()
    worst = order[is_suspect[order]][:_MAX_SUSPECT_LABELS]
    captions = [
        f"labeled {format_cell(label)}; looks like {caption}"
        for label, caption in zip(labels[worst], target.captions(predictions[worst]), strict=True)
    ]
    return pages.previews(table, held_out.rows.numpy()[worst], captions)


def _scatter(value_pairs: np.ndarray | None) -> _Scatter | None:
    if value_pairs is None or not len(value_pairs):
        return None
    pairs = value_pairs[:MAX_CHART_POINTS]
    return _Scatter(low=pairs.min(), high=pairs.max(), points=(pairs - pairs.min()) / np.ptp(pairs))


def _curve(run: Run, key: str, title: str) -> _Curve:
    steps = np.array([point["step"] for point in run.history])
    values = np.array([point[key] for point in run.history])
    top = values.max() if values.max() > 0 else 1.0
    return _Curve(title, top, points=np.column_stack([steps / steps[-1], values / top]))


def _commonest_mistakes(metrics: Metrics | None) -> list[_Mistake] | None:
    """List the largest cells off the confusion matrix's diagonal, unless all of it can be shown."""
    if metrics is None or len(metrics.get("confusion", ())) <= _MAX_CLASSES_IN_MATRIX:
        return None
    names = [item["class"] for item in metrics["classes"]]
    counts = np.array(metrics["confusion"])
    np.fill_diagonal(counts, 0)
    largest = np.argsort(-counts, axis=None)[:_MAX_MISTAKES]
    labels, predictions = np.unravel_index(largest, counts.shape)
    return [
        _Mistake(names[label], names[prediction], counts[label, prediction])
        for label, prediction in zip(labels, predictions, strict=True)
        if counts[label, prediction]
    ]
