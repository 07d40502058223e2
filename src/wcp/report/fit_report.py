"""The page that says how a fit went."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from wcp.active.selection import QueryStrategy, probe
from wcp.common import InputError
from wcp.data.examples import Examples, take
from wcp.data.images.decoding import decode_all
from wcp.data.parsing.cells import format_cell
from wcp.ensemble import NETWORK, HashOrder
from wcp.modalities.augment import ImageViews
from wcp.nn import copy_on
from wcp.report import pages
from wcp.run import evaluation
from wcp.run.model import HeldOutLabels, Run
from wcp.targets import Metrics, Target
from wcp.targets.metrics import summary
from wcp.training.runtime import Runtime
from wcp.uncertainty.novelty import NOVEL

_SAMPLE = 1000
_COSTLY_SAMPLE = 100  # where each row is a pass through a fine-tuned encoder
_MAP_POINTS = 600
_SHOWN = 8
_MOST_CLASSES_IN_MATRIX, _MOST_COLUMNS = 30, 15
_SMALLEST_GROUP, _MOST_GROUPS = 5, 5  # of novel rows


def write_report(
    path: Path, run: Run, examples: Examples, codes: np.ndarray, tested: Metrics | None, on: Runtime
) -> Metrics | None:
    """Write the page, and return the scores that it shows: the `tested` ones, if there are any."""
    target, given = run.target, run.target.is_labeled(codes)
    if target.is_unknown(codes).any():
        raise InputError("A report needs the X and y that the model was fitted on.")
    table, scores = run.modality.table(examples), tested
    parts: dict[str, Any] = {"doubted": [], "pairs": []}
    vectors = predictions = np.empty((0, len(target.names)))
    if run.held_out is not None and len(rows := run.held_out.rows.numpy()):
        _, labels, predictions, weights, _ = (part.numpy() for part in run.held_out)
        vectors = target.label_vectors(run.held_out.labels).numpy()
        scores = tested or target.evaluate(predictions, target.decide(vectors), None, weights)
        if rows.max() < len(codes) and np.array_equal(codes[rows], labels):  # the same data
            parts["doubted"] = doubted_labels(table, run.held_out, target)

    charts = target.charts(codes, (vectors, predictions))
    if len(charts.get("value_pairs", ())):
        parts["pairs"] = _pairs(*charts["value_pairs"].T)
    parts |= _survey(run, examples, table, codes, on)
    parts["learners"], parts["summary"] = evaluation.learners(run), scores and summary(scores)
    parts["curves"] = {key: _curve(run.history, key) for key in ("loss", "rate")}
    parts |= {"scores": scores, "tested": bool(tested), "mistakes": _commonest_mistakes(scores)}
    counts = charts.get("class_counts")
    pages.render("report.html", path, run=run, labels=given.sum(), counts=counts, **parts)
    return scores


def _pairs(given: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    both = np.c_[given, predicted][:_MAP_POINTS]
    return {"low": both.min(), "high": both.max(), "points": (both - both.min()) / np.ptp(both)}


def _survey(run: Run, X: Examples, table: pd.DataFrame, codes: np.ndarray, on: Runtime) -> dict:
    """What the model makes of a sample: its mix, a map, and the rows that stand out."""
    target, device, costly = run.target, on.device, "encoder" in run.designs[NETWORK]
    with on.seeded("report"):
        hash_order, labeled = HashOrder(run.modality.fingerprints(X)), target.is_labeled(codes)
        rows = _sample(hash_order, labeled, _COSTLY_SAMPLE if costly else _SAMPLE)
        inputs, readable = run.modality.encode(take(X, rows), device)
        rows, strategy = rows[readable], QueryStrategy(inputs, run.modality, device, run)
        (predictions, novelty), given = run.assess(inputs, device, novelty=True), labeled[rows]
        unlabeled = np.flatnonzero(~given | given.all())
        fragile = unlabeled[
            strategy.vat_score(unlabeled).argsort(descending=True)[:_SHOWN].tolist()
        ]
        places = pages.flat_map(strategy.coordinates(np.arange(len(rows))[:_MAP_POINTS]).numpy())
        novel = unlabeled[novelty[unlabeled] >= NOVEL]
        groups = [novel[group] for group in clusters(strategy.coordinates(novel).numpy())]
    known = predictions.copy()
    known[given] = target.label_vectors(torch.tensor(codes[rows[given]])).numpy()
    colours = target.colours(known)
    titles = map(format_cell, target.cells(known))
    return {
        "predicted_mix": np.bincount(
            predictions[unlabeled].argmax(1), minlength=predictions.shape[1]
        )
        / len(unlabeled),
        "sampled": len(unlabeled),
        "novel": len(novel) / len(unlabeled),
        "novel_groups": [
            {
                "share": len(g) / len(unlabeled),
                "rows": pages.previews(table, rows[g[: _SHOWN // 2]]),
            }
            for g in groups[:_MOST_GROUPS]
        ],
        "columns": evaluation.columns(run, inputs, device)[:_MOST_COLUMNS],
        # Labeled points come last, so that they are drawn on top.
        "points": list(zip(*places.T, colours, titles, given, strict=False))[::-1],
        "fragile": pages.previews(table, rows[fragile], target.captions(predictions[fragile])),
        "perturbed": _perturbed_image(run, strategy, table.iloc[rows[fragile[0]]]),
    }


def clusters(points: np.ndarray) -> list[np.ndarray]:
    """The places in each cluster, the largest first. Each starts with its most typical."""
    from sklearn.cluster import HDBSCAN

    if len(points) < _SMALLEST_GROUP:
        return []
    size = max(_SMALLEST_GROUP, len(points) // 10)
    found = HDBSCAN(size, _SMALLEST_GROUP - 1, copy=True).fit_predict(points)
    # It finds no cluster where all are one.
    groups = [np.flatnonzero(found == n) for n in range(found.max() + 1)] or [
        np.arange(len(points))
    ]
    typical = [g[np.square(points[g] - points[g].mean(0)).sum(1).argsort()] for g in groups]
    return sorted(typical, key=len, reverse=True)


def _sample(hash_order: HashOrder, given: np.ndarray, size: int) -> np.ndarray:
    """Some labeled rows, then unlabeled ones: the first, which the fit has encoded already."""
    unlabeled = hash_order.draw(~given)[:size]
    return np.r_[hash_order.draw(given)[: max(size // 5, size - len(unlabeled))], unlabeled]


def _curve(history: list[dict[str, float]], key: str) -> dict[str, Any]:
    steps, values = np.array([(point["step"], point[key]) for point in history]).T
    top = values.max() if values.max() > 0 else 1.0
    return {"top": top, "points": zip(steps / steps[-1], values / top, strict=True)}


def _commonest_mistakes(scores: Metrics | None) -> list[tuple[str, str, int]] | None:
    """What stands in for a confusion matrix that is too large to read."""
    if scores is None or len(scores.get("confusion", ())) <= _MOST_CLASSES_IN_MATRIX:
        return None
    counts, names = np.array(scores["confusion"]), [item["class"] for item in scores["classes"]]
    np.fill_diagonal(counts, 0)
    given, guessed = np.unravel_index(np.argsort(-counts, axis=None)[:15], counts.shape)
    pairs = zip(given, guessed, strict=True)
    return [(names[a], names[b], counts[a, b]) for a, b in pairs if counts[a, b]]


def doubted_labels(table: pd.DataFrame, held_out: HeldOutLabels, target: Target) -> list[dict]:
    """Labels that are likelier wrong than right."""
    rows, _, predictions, _, label_error_probability = (part.numpy() for part in held_out)
    given, guessed = (
        target.cells(target.label_vectors(held_out.labels).numpy()),
        target.cells(predictions),
    )
    worst = [
        p
        for p in (-label_error_probability).argsort()
        if label_error_probability[p] > 0.5 and given[p] != guessed[p]
    ][: 3 * _SHOWN]
    captions = zip(given[worst], target.captions(predictions[worst]), strict=True)
    says = [f"labeled {format_cell(label)}; looks like {caption}" for label, caption in captions]
    return pages.previews(table, rows[worst], says)


def _perturbed_image(run: Run, strategy: QueryStrategy, row: pd.Series) -> list[tuple[str, str]]:
    """An image, its worst-case change magnified, and their sum, each with a caption."""
    if [column.kind for column in run.modality.columns] != ["image"]:
        return []
    (port,) = run.modality.ports()
    stages = copy_on(strategy.device, port.stage), strategy.network.prepare, strategy.network.body
    body = torch.nn.Sequential(*stages)
    (column,) = run.modality.columns
    pixels, _ = decode_all([row[column.name]], port.example.shape[1:], column.decoding, quiet=True)
    image = ImageViews()(torch.from_numpy(pixels).to(strategy.device), "plain")
    change = probe(divergence=run.target.divergence).perturbation(body, image).inputs
    assert change is not None
    with torch.no_grad():
        predictions = run.target.predictions(body(torch.cat([image, image + change]))).cpu().numpy()
    before, after = run.target.captions(predictions)
    magnified = 0.5 + change / (6 * change.std()).clamp_min(1e-12)
    panels = (255 * torch.cat([image, magnified, image + change]).clamp(0, 1)).round().byte()
    pictures = map(pages.data_uri, panels.permute(0, 2, 3, 1).cpu().numpy())
    return list(zip(pictures, (before, "the change, magnified", after), strict=True))
