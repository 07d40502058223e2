import numpy as np
import pytest
import torch
from helpers import blobs
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_moons

from wcp import InputError, WCPClassifier
from wcp.common.options import seconds_in
from wcp.fitting.blend import pool_weights
from wcp.fitting.folds import assign_folds
from wcp.learners.graph import spread_labels
from wcp.targets.class_mix import balanced, estimate_class_mix


@given(st.lists(st.integers(1, 12), min_size=2, max_size=6))
def test_every_member_sees_every_class(sizes):
    codes = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    folds = assign_folds(codes, 5)
    assert all(len(codes[folds != member].unique()) == len(sizes) for member in range(5))


def test_two_labels_spread_along_two_moons():
    X, y = map(torch.tensor, make_moons(400, noise=0.05, random_state=0))
    first_of_each = torch.stack([y.argmin(), y.argmax()])
    assert (spread_labels(X.float(), y, [first_of_each], 2)[0].argmax(1) == y).float().mean() > 0.97


@pytest.mark.parametrize("share", [0.5, 0.2, 0.05])
def test_the_mix_of_two_gaussians_is_recovered_from_equal_labels(share):
    x = torch.randn(20_000) + torch.where(torch.rand(20_000) < share, 1.0, -1.0)
    posterior = torch.stack([-x, x], 1).softmax(1)
    assert estimate_class_mix(posterior, torch.arange(60) % 2)[1].item() == pytest.approx(
        share, abs=0.03
    )


def test_balancing_reaches_the_mix():
    mix = torch.tensor([0.7, 0.2, 0.1])
    torch.testing.assert_close(balanced(torch.randn(2, 500, 3), mix).mean(1), mix.expand(2, 3))


def test_pooling_finds_the_temperature_and_ignores_noise():
    logits = 2 * torch.randn(50_000, 4)
    codes = torch.distributions.Categorical(logits=logits).sample()
    weights = pool_weights(
        torch.stack([4 * logits, torch.randn(50_000, 4)], -1), codes, torch.ones(2)
    )
    assert weights.tolist() == pytest.approx([0.25, 0], abs=0.03)


def test_equal_labels_on_a_skewed_pool_do_no_harm():
    X, y, truth = blobs(3000)
    rows = np.flatnonzero((truth == 0) | (np.arange(3000) < 150))
    model = WCPClassifier(random_state=0).fit(X[rows], y[rows])
    assert model.score(X[rows], truth[rows]) > 0.98
    assert model.evidence_.class_mix == pytest.approx(
        np.bincount(truth[rows]) / len(rows), abs=0.05
    )


def test_held_out_labels_do_not_leak():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 20)), np.where(np.arange(300) < 150, rng.integers(2, size=300), -1)
    model = WCPClassifier(steps=200, random_state=0).fit(X, y)
    assert min(model.evidence_.network_error, model.evidence_.labels_only_error) > 0.38
    assert model.predict_proba(rng.normal(size=(300, 20))).max(1).mean() < 0.65


def test_misleading_clusters_lose_to_the_labels():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [
            rng.normal(size=1500),
            rng.integers(2, size=(1500, 12)) + 0.05 * rng.normal(size=(1500, 12)),
        ]
    )
    truth = (X[:, 0] > 0).astype(int)
    model = WCPClassifier(random_state=0).fit(X, np.where(np.arange(1500) < 80, truth, -1))
    assert model.score(X, truth) > 0.93


def test_lengths_of_time():
    assert [seconds_in(text) for text in ("90s", "5m", "1.5h", 30, "2 min")] == [
        90,
        300,
        5400,
        30,
        120,
    ]
    with pytest.raises(InputError, match="length of time"):
        seconds_in("soon")
