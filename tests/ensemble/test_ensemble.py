from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import blobs, own_network, pool_of

from wcp import InputError, WCPClassifier
from wcp.common.options import seconds_in
from wcp.ensemble.held_out import HeldOut
from wcp.ensemble.learner import Scores
from wcp.ensemble.pool import Fold
from wcp.uncertainty.class_prior import sinkhorn_balance


def test_balancing_reaches_the_mix():
    prior = torch.tensor([0.7, 0.2, 0.1])
    torch.testing.assert_close(
        sinkhorn_balance(torch.randn(2, 500, 3), prior).mean(1), prior.expand(2, 3)
    )


def test_blending_finds_the_temperature_and_ignores_noise():
    logits = 2 * torch.randn(50_000, 4)
    codes = torch.distributions.Categorical(logits=logits).sample()
    pool = pool_of(logits, codes)
    pool = replace(pool, folds=[Fold(pool.labeled[:0], torch.arange(50_000))])
    scores = [
        Scores(out_of_fold, by_fold=None, final=None)
        for out_of_fold in (4 * logits, torch.randn(50_000, 4))
    ]
    weights = HeldOut(pool, {}, torch.zeros(4)).fit_weights(scores, prior_mean=(1.0, 1.0))
    assert weights.tolist() == pytest.approx([0.25, 0], abs=0.03)


def test_equal_labels_on_a_skewed_pool_do_no_harm():
    X, y, truth = blobs(3000)
    rows = np.flatnonzero((truth == 0) | (np.arange(3000) < 150))
    model = WCPClassifier(random_state=0).fit(X[rows], y[rows])
    assert model.score(X[rows], truth[rows]) > 0.98
    assert model.evidence_.class_mix == pytest.approx(
        np.bincount(truth[rows]) / len(rows), abs=0.05
    )


def test_misleading_clusters_lose_to_the_labels():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=1500)
    clusters = rng.integers(2, size=(1500, 12)) + 0.05 * rng.normal(size=(1500, 12))
    X = np.column_stack([signal, clusters])
    truth = (X[:, 0] > 0).astype(int)
    model = WCPClassifier(random_state=0).fit(X, np.where(np.arange(1500) < 80, truth, -1))
    assert model.score(X, truth) > 0.93


def test_lengths_of_time():
    seconds = {"90s": 90, "5m": 300, "1.5h": 5400, 30: 30, "2 min": 120}
    assert {text: seconds_in(text) for text in seconds} == seconds
    with pytest.raises(InputError, match="length of time"):
        seconds_in("soon")


@pytest.mark.parametrize("model", [None, own_network])
def test_without_the_safeguard_the_pools_mix_is_still_estimated(model):
    X, y, truth = blobs(3000, labels=10)
    rows = np.flatnonzero((truth == 0) | (np.arange(3000) < 150))
    fitted = WCPClassifier(model=model, safeguard=False, steps=400, random_state=0)
    fitted.fit(X[rows], y[rows])
    assert list(fitted.run_.blend.experts) == ["network"]
    assert fitted.evidence_.labels_only_error is None
    assert fitted.evidence_.class_mix[0] == pytest.approx(np.mean(truth[rows] == 0), abs=0.1)
    assert fitted.score(X[rows], truth[rows]) > 0.95
