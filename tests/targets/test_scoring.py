import numpy as np
import pytest
import torch
from sklearn import metrics

from wcp.targets import Classes
from wcp.targets.metrics import calibration_error
from wcp.uncertainty.label_errors import label_error_probability


def score(probabilities, labels, classes, mark, weights=None):
    return Classes(None, classes).evaluate(probabilities, labels, mark, weights)


def test_scores_match_scikit_learns():
    rng = np.random.default_rng(0)
    classes = np.array(["a", "b", "c"])
    probabilities = rng.dirichlet([1] * 3, 200)
    labels = rng.choice(["a", "b", "c", "new"], 200)
    guesses = classes[probabilities.argmax(1)]
    found = score(probabilities, labels, classes, None)
    assert found["error"] == pytest.approx(1 - metrics.accuracy_score(labels, guesses))
    assert found["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(labels, guesses)
    )
    assert found["confusion"] == metrics.confusion_matrix(labels, guesses).tolist()


def test_calibration_error_by_hand():
    assert calibration_error(
        np.array([1.0, 0.9, 0.6, 0.6]), np.array([1, 1, 0, 1])
    ) == pytest.approx(0.075)


def test_ranking_figures_and_thresholds_for_the_rare_class():
    chances = np.array([0.9, 0.8, 0.7, 0.4, 0.3, 0.2, 0.1, 0.05])
    labels = np.array([1, 0, 0, 1, 0, 0, 0, 0])
    predictions = np.c_[1 - chances, chances]
    scores = score(predictions, labels, np.arange(2), None)
    assert (scores["roc_auc"], scores["average_precision"]) == pytest.approx((10 / 12, 0.75))
    assert [list(cut.values()) for cut in scores["classes"][1]["thresholds"]] == [
        [0.9, 1 / 8, 0.5, 1],
        [0.4, 0.5, 1, 0.5],
    ]
    rarer = score(predictions, labels, np.arange(2), None, weights=3.0 - 2 * labels)["classes"][1]
    assert (rarer["precision"], rarer["thresholds"][1]["precision"]) == pytest.approx((1 / 7, 0.25))


def test_a_slip_is_doubted_and_an_honest_miss_is_not():
    codes = torch.arange(60) % 3
    clear = 6 * torch.eye(3)[codes]
    murky = torch.eye(3)[codes] + torch.randn(60, 3)
    assert (
        label_error_probability(clear, codes.index_fill(0, torch.tensor(0), 1)) > 0.5
    ).nonzero() == 0
    assert label_error_probability(murky, codes).max() < 0.5
