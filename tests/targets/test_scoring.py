import numpy as np
import pytest
from sklearn import metrics

from wcp.targets.scoring import calibration_error, score


def test_scores_match_scikit_learns():
    rng, classes = np.random.default_rng(0), np.array(["a", "b", "c"])
    probabilities, labels = rng.dirichlet([1] * 3, 200), rng.choice(["a", "b", "c", "new"], 200)
    guesses, found = (
        classes[probabilities.argmax(1)],
        score(probabilities, labels, classes, None),
    )
    assert found["error"] == pytest.approx(1 - metrics.accuracy_score(labels, guesses))
    assert found["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(labels, guesses)
    )
    assert found["confusion"] == metrics.confusion_matrix(labels, guesses).tolist()


def test_calibration_error_by_hand():
    assert calibration_error(
        np.array([1.0, 0.9, 0.6, 0.6]), np.array([1, 1, 0, 1])
    ) == pytest.approx(0.075)
