"""Scoring a model on a file or folder, as `wcp evaluate` does it."""

from pathlib import Path

from wcp.estimators import Estimator
from wcp.sources.merging import merge_sources
from wcp.sources.opening import open_sources
from wcp.targets import Metrics


def evaluate_file(
    model: Estimator,
    path: Path,
    target: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Metrics:
    """Compare a fitted `model` with the labels at `path`, by default in the column it learnt."""
    sources = open_sources(path, "test", encoding, sheet)
    data = merge_sources(sources, target or model.run_.target.column, model.unlabeled)
    return model.evaluate(data.X, data.y)
