"""How good predictions are, overall and per class."""

from typing import Any

import numpy as np

from wcp.common import InputError
from wcp.io.cells import spell
from wcp.io.labels import label_key
from wcp.targets.base import UNLABELED
from wcp.targets.classes import Classes

Scores = dict[str, Any]


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    places = np.minimum(confidence * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(places, confidence - right)).sum() / len(confidence))


def score(probabilities: np.ndarray, labels: Any, classes: np.ndarray, mark: Any) -> Scores:
    """Results on the rows with a label and a prediction. A class the model lacks is an error."""
    codes = Classes(None, classes).encode(labels, mark)
    scored = (codes != UNLABELED) & ~np.isnan(probabilities[:, 0])
    if not scored.any():
        raise InputError("No row has a label to compare the predictions with.")
    labels, codes, probabilities = np.asarray(labels)[scored], codes[scored], probabilities[scored]
    if (codes == len(classes)).all():
        theirs, ours = spell(labels[0]), spell(classes[0])
        raise InputError(f"None of the labels, such as {theirs!r}, is a class, such as {ours!r}.")
    strangers = {label_key(label): spell(label) for label in labels[codes == len(classes)]}
    every = np.array([*classes, *strangers.values()], dtype=object)
    codes = Classes(None, every).encode(labels, mark)
    guesses, size = probabilities.argmax(1), len(every)

    confusion = np.bincount(codes * size + guesses, minlength=size * size).reshape(size, size)
    hits, given, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    error = float((codes != guesses).mean())
    return {
        "error": error,
        "standard_error": (error * (1 - error) / len(codes)) ** 0.5,
        "balanced_accuracy": float((hits[given > 0] / given[given > 0]).mean()),
        "calibration_error": calibration_error(probabilities.max(1), codes == guesses),
        "rows": len(codes),
        "rows_skipped": int((~scored).sum()),
        "classes": [
            {
                "class": spell(name),
                "rows": int(rows),
                "recall": float(hit / rows) if rows else None,
                "precision": float(hit / claims) if claims else None,
            }
            for name, hit, rows, claims in zip(every, hits, given, predicted, strict=True)
        ],
        "confusion": confusion.tolist(),
    }
