"""What a model makes of a sample of the rows: its class mix, a map, and the rows that stand out."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from wcp.active.strategy import QueryStrategy
from wcp.data.examples import Examples, take
from wcp.data.parsing.cells import format_cell
from wcp.ensemble import HashOrder
from wcp.report.pages import Preview, previews
from wcp.report.perturbation import Panel, perturbation_panels
from wcp.report.points import clusters, flat_map
from wcp.run import evaluation
from wcp.run.model import Run
from wcp.targets import Target
from wcp.training.runtime import Runtime
from wcp.uncertainty.novelty import NOVEL

MAX_CHART_POINTS = 600

_SAMPLE_SIZE = 1000
# This holds where each row is a pass through a fine-tuned encoder.
_COSTLY_SAMPLE_SIZE = 100
_FRAGILE_ROWS = 8
_MAX_COLUMNS = 15
_MAX_NOVEL_GROUPS = 5
_ROWS_PER_NOVEL_GROUP = 4


class MapPoint(NamedTuple):
    """A row on the map, in the unit square."""

    x: float
    y: float
    colour: str
    title: str
    is_labeled: bool


class NovelGroup(NamedTuple):
    """A cluster of rows that are unlike the labeled ones: its share, and its most typical rows."""

    share: float
    rows: list[Preview]


@dataclass
class SampleSummary:
    """The parts of a report that come from the sample. Shares are of its `size` unlabeled rows."""

    size: int
    predicted_mix: np.ndarray
    novel_share: float
    novel_groups: list[NovelGroup]
    columns: list[dict[str, Any]]
    points: list[MapPoint]
    fragile: list[Preview]
    perturbation: list[Panel]


def summarise_sample(
    run: Run, examples: Examples, table: pd.DataFrame, codes: np.ndarray, runtime: Runtime
) -> SampleSummary:
    """Run the model on a sample of the `examples`, whose labels have these `codes`."""
    target = run.target
    with runtime.seeded("report"):
        rows = _sample_rows(run, examples, target.is_labeled(codes))
        inputs, readable = run.modality.encode(take(examples, rows), runtime.device)
        rows = rows[readable]
        predictions, novelty = run.assess_inputs(inputs, runtime.device, novelty=True)

        # From here on, indices are into `rows`. If all are labeled, all stand in for the pool.
        is_labeled = target.is_labeled(codes[rows])
        unlabeled = np.flatnonzero(~is_labeled | is_labeled.all())
        strategy = QueryStrategy(inputs, run.modality, runtime.device, run)
        by_vat_score = strategy.vat_score(unlabeled).argsort(descending=True)
        fragile = unlabeled[by_vat_score[:_FRAGILE_ROWS].tolist()]
        mapped = np.arange(min(len(rows), MAX_CHART_POINTS))
        positions = flat_map(strategy.coordinates(mapped).numpy())
        novel = unlabeled[novelty[unlabeled] >= NOVEL]
        novel_clusters = clusters(strategy.coordinates(novel).numpy())

    novel_groups = [
        NovelGroup(
            share=len(cluster) / len(unlabeled),
            rows=previews(table, rows[novel[cluster[:_ROWS_PER_NOVEL_GROUP]]]),
        )
        for cluster in novel_clusters[:_MAX_NOVEL_GROUPS]
    ]
    counts = np.bincount(predictions[unlabeled].argmax(axis=1), minlength=predictions.shape[1])
    return SampleSummary(
        size=len(unlabeled),
        predicted_mix=counts / len(unlabeled),
        novel_share=len(novel) / len(unlabeled),
        novel_groups=novel_groups,
        columns=evaluation.columns(run, inputs, runtime.device)[:_MAX_COLUMNS],
        points=_map_points(target, positions, predictions[mapped], codes[rows[mapped]]),
        fragile=previews(table, rows[fragile], target.captions(predictions[fragile])),
        perturbation=perturbation_panels(run, strategy, table.iloc[rows[fragile[0]]]),
    )


def _sample_rows(run: Run, examples: Examples, is_labeled: np.ndarray) -> np.ndarray:
    """List some labeled rows, then the first unlabeled ones, which the fit has encoded already."""

    size = _COSTLY_SAMPLE_SIZE if run.is_finetuned else _SAMPLE_SIZE
    hash_order = HashOrder(run.modality.fingerprints(examples))
    unlabeled = hash_order.draw(~is_labeled)[:size]
    labeled = hash_order.draw(is_labeled)[: max(size // 5, size - len(unlabeled))]
    return np.concatenate([labeled, unlabeled])


def _map_points(
    target: Target, positions: np.ndarray, predictions: np.ndarray, codes: np.ndarray
) -> list[MapPoint]:
    """Colour each point by its label, or else by its prediction."""
    is_labeled = target.is_labeled(codes)
    shown = predictions.copy()
    shown[is_labeled] = target.label_vectors(torch.tensor(codes[is_labeled])).numpy()
    colours = target.colours(shown)
    cells = target.cells(shown)
    points = [
        MapPoint(x, y, colours[index], format_cell(cells[index]), is_labeled[index])
        for index, (x, y) in enumerate(positions)
    ]
    # The labeled points then come last, and are drawn on top.
    return points[::-1]
