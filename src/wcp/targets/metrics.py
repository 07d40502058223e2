"""The figures of `evaluate`, computed by scikit-learn and arranged for people."""

from collections.abc import Sequence

import numpy as np

from wcp.targets.base import Metrics

# The rarest class gets a table of thresholds, and so do a few with under half an even share.
_MOST_RARE_CLASSES = 3
_RECALLS = (0.25, 0.5, 0.75, 0.9, 1.0)
_SENTENCES = {
    "balanced_accuracy": "Balanced accuracy: {:.2%}.",
    "mean_absolute_error": "Mean absolute error: {:,.4g}.",
    "r2": "R²: {:.3f}.",
    "coverage": "The 90% intervals hold {:.1%} of the values.",
    "macro_f1": "Macro F1: {:.3f}.",
    "all_right": "Rows with all tags right: {:.1%}.",
    "roc_auc": "ROC AUC: {:.3f}.",
    "average_precision": "Average precision: {:.3f}.",
}


def summary(metrics: Metrics) -> str:
    """Put the figures beside the error into a sentence or two."""
    known = [name for name in _SENTENCES if metrics.get(name) is not None]
    return " ".join(_SENTENCES[name].format(metrics[name]) for name in known)


def class_metrics(
    probabilities: np.ndarray, codes: np.ndarray, names: Sequence[str], weights: np.ndarray
) -> Metrics:
    """Score a classifier. `names` may end in classes that it lacks, which it always gets wrong."""
    from sklearn.metrics import confusion_matrix, precision_score, recall_score

    known_classes = probabilities.shape[1]
    classes = np.arange(len(names))
    predicted = probabilities.argmax(axis=1)
    confusion = confusion_matrix(codes, predicted, labels=classes)
    rows = confusion.sum(axis=1)
    recall = recall_score(codes, predicted, labels=classes, average=None, zero_division=np.nan)
    precision = precision_score(
        codes, predicted, labels=classes, average=None, sample_weight=weights, zero_division=np.nan
    )

    shares = np.bincount(codes, weights, minlength=len(names)) / weights.sum()
    rarest = [code for code in shares[:known_classes].argsort(kind="stable") if rows[code]]
    also_rare = [code for code in rarest[1:_MOST_RARE_CLASSES] if 2 * len(names) * shares[code] < 1]
    padded = np.pad(probabilities, ((0, 0), (0, len(names) - known_classes)))
    rankings = [
        _ranking(padded[:, code], codes == code, weights, is_rare=code in (rarest[0], *also_rare))
        for code in classes
    ]
    error = float((codes != predicted).mean())
    return {
        "error": error,
        "standard_error": (error * (1 - error) / len(codes)) ** 0.5,
        "balanced_accuracy": float(np.nanmean(recall)),
        "calibration_error": calibration_error(probabilities.max(axis=1), codes == predicted),
        # Of two classes, the rarer is the one that is sought.
        **_mean_ranking([rankings[rarest[0]]] if len(names) == 2 else rankings),
        "classes": _by_class(names, rows, recall, precision, rankings),
        "confusion": confusion.tolist(),
    }


def tag_metrics(
    probabilities: np.ndarray, predicted: np.ndarray, truth: np.ndarray, names: Sequence[str]
) -> Metrics:
    """Score the tags that a model knows. `predicted` and `truth` are boolean matrices."""
    from sklearn.metrics import precision_recall_fscore_support

    # One column would pass for binary labels, so there is always a second.
    precision, recall, f1, rows = precision_recall_fscore_support(
        np.pad(truth, ((0, 0), (0, 1))),
        np.pad(predicted, ((0, 0), (0, 1))),
        labels=np.arange(len(names)),
        average=None,
        zero_division=np.nan,
    )
    weights = np.ones(len(truth))
    rankings = [
        _ranking(probabilities[:, tag], truth[:, tag], weights, is_rare=False)
        for tag in range(len(names))
    ]
    return {
        "macro_f1": None if np.isnan(f1).all() else float(np.nanmean(f1)),
        "all_right": float((predicted == truth).all(axis=1).mean()),
        **_mean_ranking(rankings),
        "classes": _by_class(names, rows, recall, precision, rankings),
    }


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """Give the mean gap between confidence and accuracy, over bins of equal width."""
    indices = np.minimum(confidence * bins, bins - 1).astype(int)
    gaps = np.bincount(indices, weights=confidence - right)
    return float(np.abs(gaps).sum() / len(confidence))


def _by_class(
    names: Sequence[str],
    rows: np.ndarray,
    recall: np.ndarray,
    precision: np.ndarray,
    rankings: Sequence[Metrics],
) -> list[Metrics]:
    return [
        {
            "class": name,
            "rows": int(rows[code]),
            "recall": _none_for_nan(recall[code]),
            "precision": _none_for_nan(precision[code]),
            **rankings[code],
        }
        for code, name in enumerate(names)
    ]


def _none_for_nan(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _ranking(
    probabilities: np.ndarray, members: np.ndarray, weights: np.ndarray, *, is_rare: bool
) -> Metrics:
    """Say how well a class's probability finds its `members`."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    if members.all() or not members.any():
        return {"roc_auc": None, "average_precision": None, "thresholds": []}
    average_precision = average_precision_score(members, probabilities, sample_weight=weights)
    return {
        "roc_auc": float(roc_auc_score(members, probabilities)),
        "average_precision": float(average_precision),
        "thresholds": _thresholds(probabilities, members, weights) if is_rare else [],
    }


def _thresholds(
    probabilities: np.ndarray, members: np.ndarray, weights: np.ndarray
) -> list[Metrics]:
    """List the highest threshold that reaches each of a few recalls, and what it flags."""
    from sklearn.metrics import precision_recall_curve

    precision, recall, cuts = precision_recall_curve(members, probabilities, sample_weight=weights)
    indices = dict.fromkeys(np.flatnonzero(recall >= aim - 1e-9)[-1] for aim in _RECALLS)
    return [
        {
            "threshold": float(cuts[index]),
            "flagged": float(np.average(probabilities >= cuts[index], weights=weights)),
            "recall": float(recall[index]),
            "precision": float(precision[index]),
        }
        for index in indices
    ]


def _mean_ranking(rankings: Sequence[Metrics]) -> Metrics:
    means: Metrics = {}
    for name in ("roc_auc", "average_precision"):
        known = [ranking[name] for ranking in rankings if ranking[name] is not None]
        means[name] = float(np.mean(known)) if known else None
    return means
