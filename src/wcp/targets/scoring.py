"""How good predictions are, overall and per class."""

from typing import Any

import numpy as np

from wcp.common import InputError
from wcp.io.cells import spell
from wcp.io.labels import label_key
from wcp.targets.base import UNLABELED
from wcp.targets.classes import Classes

Scores = dict[str, Any]

# The rarest class gets a table of thresholds, and so do a few with under half an even share.
_MOST_RARE, _RECALLS = 3, (0.25, 0.5, 0.75, 0.9, 1.0)


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    places = np.minimum(confidence * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(places, confidence - right)).sum() / len(confidence))


def score(
    probabilities: np.ndarray,
    labels: Any,
    classes: np.ndarray,
    mark: Any,
    weights: np.ndarray | None = None,
) -> Scores:
    """Results on the rows with a label and a prediction. A class the model lacks is an error.

    `weights` make precisions and thresholds hold for a pool with another class mix.
    """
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
    hits, given = confusion.diagonal(), confusion.sum(1)
    weights = np.ones(len(codes)) if weights is None else weights[scored]
    shares, claims = (np.bincount(each, weights, size) / weights.sum() for each in (codes, guesses))
    precisions = np.bincount(guesses, weights * (codes == guesses), size) / weights.sum()
    error, chances = (
        float((codes != guesses).mean()),
        np.pad(probabilities, ((0, 0), (0, len(strangers)))),
    )
    rarest = [code for code in shares[: len(classes)].argsort(kind="stable") if given[code]]
    rare = rarest[:1] + [c for c in rarest[1:_MOST_RARE] if 2 * size * shares[c] < 1]
    ranks = [ranking(chances[:, c], codes == c, weights, c in rare) for c in range(size)]
    judged = [ranks[rarest[0]]] if size == 2 else ranks  # of two classes, the rarer is the target
    return {
        "error": error,
        "standard_error": (error * (1 - error) / len(codes)) ** 0.5,
        "balanced_accuracy": float((hits[given > 0] / given[given > 0]).mean()),
        "calibration_error": calibration_error(probabilities.max(1), codes == guesses),
        **{name: mean_of(judged, name) for name in ("roc_auc", "average_precision")},
        "rows": len(codes),
        "rows_skipped": int((~scored).sum()),
        "classes": [
            {
                "class": spell(name),
                "rows": int(given[code]),
                "recall": float(hits[code] / given[code]) if given[code] else None,
                "precision": float(precisions[code] / claims[code]) if claims[code] else None,
                **ranks[code],
            }
            for code, name in enumerate(every)
        ],
        "confusion": confusion.tolist(),
    }


def ranking(chances: np.ndarray, members: np.ndarray, weights: np.ndarray, rare: bool) -> Scores:
    """How well a class's probability finds its `members`; for a `rare` one, at some thresholds."""
    from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

    if members.all() or not members.any():
        return {"roc_auc": None, "average_precision": None, "thresholds": []}
    thresholds = []
    if rare:
        precision, recall, cuts = precision_recall_curve(members, chances, sample_weight=weights)
        for place in dict.fromkeys(np.flatnonzero(recall >= aim - 1e-9)[-1] for aim in _RECALLS):
            flagged = np.average(chances >= cuts[place], weights=weights)
            found = cuts[place], flagged, recall[place], precision[place]
            names = "threshold", "flagged", "recall", "precision"
            thresholds.append(dict(zip(names, map(float, found), strict=True)))
    return {
        "roc_auc": float(roc_auc_score(members, chances)),
        "average_precision": float(
            average_precision_score(members, chances, sample_weight=weights)
        ),
        "thresholds": thresholds,
    }


def mean_of(ranks: list[Scores], name: str) -> float | None:
    known = [each[name] for each in ranks if each[name] is not None]
    return float(np.mean(known)) if known else None
