"""A kind of target from outside the package: a compass bearing, on which 359° is close to 1°."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

import wcp
from wcp.estimators import ESTIMATORS, Estimator
from wcp.targets import TARGETS, Target
from wcp.uncertainty.error_metric import UnboundedErrorMetric


@dataclass
class Bearing(Target):
    """An angle in degrees, coded as its cosine and sine."""

    kind = "bearing"

    column: str | None

    @classmethod
    def fit(cls, labels, mark, column=None, listing=None):
        return cls(column)

    @property
    def names(self):
        return ["cosine", "sine"]

    @property
    def metric(self):
        return UnboundedErrorMetric("mean angle error", unit=180, worst=1)

    def encode(self, labels, mark):
        radians = np.radians(np.asarray(labels, dtype=float))
        return np.column_stack([np.cos(radians), np.sin(radians)]).astype(np.float32)

    def decide(self, predictions):
        return np.degrees(np.arctan2(predictions[:, 1], predictions[:, 0])) % 360

    def errors(self, scores, codes):
        """Give the angle between the two, as a share of a half turn."""
        return torch.cosine_similarity(scores, codes, dim=-1).clamp(-1, 1).acos() / torch.pi

    def nll(self, scores, codes, weights):
        squares = (scores - codes).square().mean(dim=1)
        variance = (weights * squares).sum() / weights.sum()
        return weights.sum() * (variance + 1e-4).log()

    def disagreement(self, scores, others):
        return (self.errors(scores, others) > 10 / 180).float()


class BearingEstimator(Estimator):
    target_class = Bearing


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(TARGETS, Bearing.kind, Bearing)
    monkeypatch.setitem(ESTIMATORS, Bearing.kind, BearingEstimator)


def degrees_apart(first, second):
    return np.abs((first - second + 180) % 360 - 180)


def test_a_target_from_outside_goes_the_whole_way(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, 360, size=300)
    radians = np.radians(truth)
    X = np.column_stack([np.cos(radians), np.sin(radians), np.zeros(300)])
    X += rng.normal(scale=0.05, size=X.shape)
    labeled = np.arange(300) < 50
    y = np.where(labeled, truth, np.nan)

    model = BearingEstimator(steps=60, random_state=0).fit(X, y)
    predicted = model.predict(X)
    errors = degrees_apart(predicted, truth)[~labeled]
    assert errors.mean() < 6  # A guess is 90° off.
    # A plain number would go wrong here, between labels near 0 and labels near 360.
    near_north = degrees_apart(truth, 0)[~labeled] < 10
    assert errors[near_north].max() < 20
    assert model.history_[-1]["loss"] < model.history_[0]["loss"]

    assert model.n_unlabeled_ == 250
    low, high = model.evidence_.interval
    assert low < errors.mean() < high < 10
    metrics = model.evaluate(X[~labeled], truth[~labeled])
    assert metrics["error"] == pytest.approx(errors.mean(), rel=0.01)

    model.report(tmp_path / "report.html", X, y)
    assert "Estimated mean angle error" in (tmp_path / "report.html").read_text("utf-8")

    model.save(tmp_path / "run")
    loaded = wcp.load(tmp_path / "run")
    assert type(loaded) is BearingEstimator
    assert loaded.evidence_ == model.evidence_
    assert degrees_apart(loaded.predict(X), predicted).max() < 1e-3
