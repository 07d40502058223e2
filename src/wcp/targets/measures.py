"""How good predictions are, for any kind of target."""

from typing import Any

import numpy as np

from wcp.common import InputError
from wcp.targets.base import Target
from wcp.targets.classes import Classes
from wcp.targets.number import Number
from wcp.targets.scoring import Scores, mean_of, ranking, score
from wcp.targets.tags import Tags


def measure(
    target: Target, answers: np.ndarray, labels: Any, mark: Any, weights: np.ndarray | None = None
) -> Scores:
    """On the rows that have a label and an answer. `error` is what the evidence estimates."""
    if isinstance(target, Classes):
        return score(answers, labels, target.classes, mark, weights)
    codes = target.encode(labels, mark)
    scored = target.given(codes) & ~np.isnan(answers[:, 0])
    if not scored.any():
        raise InputError("No row has a label to compare the predictions with.")
    counts = {"rows": int(scored.sum()), "rows_skipped": int((~scored).sum())}
    if isinstance(target, Number):
        return _of_number(target, answers[scored], target.values(labels, mark)[scored]) | counts
    assert isinstance(target, Tags)
    unknown = int(target.matrix(labels, mark)[1][scored].sum())
    return _of_tags(target, answers[scored], codes[scored] > 0, unknown) | counts


def _of_number(target: Number, answers: np.ndarray, values: np.ndarray) -> Scores:
    misses = np.abs(target.decide(answers) - values)
    squared = float(np.mean(misses**2))
    return {
        "error": squared**0.5,
        "mean_absolute_error": float(misses.mean()),
        "r2": 1 - squared / float(values.var()) if values.var() else None,
        "coverage": float(np.mean(misses <= target.margin(0.9))),
    }


def _of_tags(target: Tags, chances: np.ndarray, truth: np.ndarray, unknown: int) -> Scores:
    """A tag that the model lacks counts as missed."""
    found, alike = target.chosen(chances), np.ones(len(truth))
    hits, given, claimed = (found & truth).sum(0), truth.sum(0), found.sum(0)
    ranks = [ranking(chances[:, tag], truth[:, tag], alike, False) for tag in range(len(hits))]
    counted, each = (given + claimed).sum() + unknown, given + claimed
    return {
        "error": float(1 - 2 * hits.sum() / counted) if counted else 0.0,
        "macro_f1": float(np.mean(2 * hits[each > 0] / each[each > 0])) if each.any() else None,
        "all_right": float((found == truth).all(1).mean()),
        **{name: mean_of(ranks, name) for name in ("roc_auc", "average_precision")},
        "classes": [
            {
                "class": name,
                "rows": int(given[tag]),
                "recall": float(hits[tag] / given[tag]) if given[tag] else None,
                "precision": float(hits[tag] / claimed[tag]) if claimed[tag] else None,
                **ranks[tag],
            }
            for tag, name in enumerate(target.names)
        ],
    }


def summary(scores: Scores) -> str:
    """The figures beside the error, in a sentence or two."""
    forms = {
        "balanced_accuracy": "Balanced accuracy: {:.2%}.",
        "mean_absolute_error": "Mean absolute error: {:,.4g}.",
        "r2": "R²: {:.3f}.",
        "coverage": "The 90% intervals hold {:.1%} of the values.",
        "macro_f1": "Macro F1: {:.3f}.",
        "all_right": "Rows with all tags right: {:.1%}.",
        "roc_auc": "ROC AUC: {:.3f}.",
        "average_precision": "Average precision: {:.3f}.",
    }
    return " ".join(
        form.format(scores[n]) for n, form in forms.items() if scores.get(n) is not None
    )
