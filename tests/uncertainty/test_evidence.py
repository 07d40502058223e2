from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import blobs, own_network, pool_of
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from wcp import WCPClassifier, load
from wcp.ensemble import HeldOut
from wcp.ensemble.pool import Fold
from wcp.targets import draw_labels
from wcp.training.loop import Trainer
from wcp.uncertainty import Evidence
from wcp.uncertainty.class_prior import ClassPrior

EVIDENCE = Evidence(
    held_out=40,
    class_mix=[0.5, 0.5],
    error=0.1,
    interval=(0.05, 0.2),
    labels_only_error=0.3,
    gain_standard_error=0.05,
    network_error=0.12,
    unsettled=0.1,
)
PIXELS, DIGITS = (part[:900] for part in load_digits(return_X_y=True))
LABELED = draw_labels(DIGITS, count=50, seed=0)
POOL = np.delete(np.arange(900), LABELED)


def fit(X, y, X_unlabeled=None, steps=40, **parameters):
    return WCPClassifier(steps=steps, random_state=0, **parameters).fit(X, y, X_unlabeled)


def interval_holds(model, X, truth):
    low, high = model.evidence_.interval
    return low <= 1 - model.score(X, truth) <= high


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "Estimated error: 10.0% (95% interval 5.0% to 20.0%), from 40 held-out labels."),
        ({}, "The unlabeled data helped: a gain of 20.0 ± 10.0 points"),
        ({"error": 0.5}, "The unlabeled data did not help: "),
        ({"gain_standard_error": 0.11}, "too close to tell"),
        ({"labels_only_error": None}, "No equal training"),
        ({"error": None, "network_error": None}, "No label could be held out"),
        ({"error": None, "covered": 0}, "error on them is unknown. Label some"),
        ({"covered": 0.6}, "About 40% of the unlabeled rows are unlike"),
        ({"error": None, "interval": None}, "Train again"),
        ({"network_share": 0, "left_out": 7}, "from 7 rows that are unlike"),
        ({"network_share": 0.4}, "40% of the weight"),
        ({}, "More labels should still pay"),
        ({"unsettled": 0.004}, "gain little"),
    ],
)
def test_the_words(changes, words):
    evidence = replace(EVIDENCE, **changes)
    assert words in evidence.verdict() + evidence.decision() + evidence.advice()


def test_errors_are_weighted_to_the_pools_class_shares():
    labels = torch.tensor([0, 0, 1, 1])
    adjustment = torch.tensor([1.8, 0.2]).log()
    prior = ClassPrior(shares=None, logit_adjustment=adjustment, draws=adjustment.repeat(9, 1))
    all_held_out = Fold(labels[:0], torch.arange(4))
    pool = replace(pool_of(labels[:, None], labels), folds=[all_held_out], prior=prior)
    held_out = HeldOut(pool, scores={}, logit_adjustment=adjustment)
    wrong_on_rare = torch.eye(2)[[0, 0, 1, 0]]
    wrong_on_common = torch.eye(2)[[1, 0, 1, 1]]
    assert held_out.error(wrong_on_rare) == pytest.approx(0.05)
    assert held_out.error(wrong_on_common) == pytest.approx(0.45)
    gain, _ = held_out.gain(wrong_on_rare, wrong_on_common)
    assert gain == pytest.approx(0.4)


@pytest.mark.parametrize("equally", [False, True])
def test_the_stated_error_is_near_the_true_one_where_classes_overlap(equally):
    gaps = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        truth = (rng.random(800) < 0.2).astype(int)
        X = rng.normal(size=(800, 4)) + truth[:, None]
        labeled = draw_labels(truth, count=80, seed=seed, equally=equally)
        model = fit(X[labeled], truth[labeled], np.delete(X, labeled, axis=0), steps=20)
        true_error = 1 - model.score(X, truth)
        gaps.append(model.evidence_.error - true_error)
        assert np.ptp(model.evidence_.interval) < 0.25
    assert abs(np.mean(gaps)) < 0.05


def test_a_pool_of_something_else_changes_nothing_and_gets_no_error():
    alone = fit(PIXELS[LABELED], DIGITS[LABELED])
    beside = fit(PIXELS[LABELED], DIGITS[LABELED], X_unlabeled=PIXELS[POOL] + 12)
    assert np.array_equal(alone.predict_proba(PIXELS), beside.predict_proba(PIXELS))
    assert beside.evidence_.error is None
    assert beside.evidence_.interval is None
    assert beside.n_unlabeled_ == beside.evidence_.left_out == 850


def test_the_interval_allows_for_the_part_of_the_pool_that_is_something_else():
    pool = PIXELS[POOL]
    pool[POOL % 2 == 1] += 12
    model = fit(PIXELS[LABELED], DIGITS[LABELED], pool)
    assert interval_holds(model, pool, DIGITS[POOL])
    assert model.score(PIXELS, DIGITS) > 0.8


def test_repeated_labels_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(30, 20)), 5, axis=0) + rng.normal(0, 0.01, size=(150, 20))
    y = np.repeat(np.arange(30) % 2, 5)
    model = fit(X, y, X_unlabeled=rng.normal(size=(500, 20)))
    low, high = model.evidence_.interval
    assert low < 0.5 < high
    assert high - low > 0.28  # This is the width for 30 labels, and not for 150.


@pytest.mark.parametrize(
    ("rows", "parameters", "compared"),
    [
        (31, {}, False),
        (31, {"model": own_network}, False),
        (300, {"model": own_network, "steps": None, "time": 60}, False),
        (300, {"model": own_network}, True),
        (300, {}, True),
    ],
)
def test_only_an_equal_training_and_a_real_pool_can_show_a_gain(
    monkeypatch, rows, parameters, compared
):
    # A budget buys the same steps on any machine. On a busy one, both trainings would get just one.
    monkeypatch.setattr(Trainer, "steps_until", lambda _, deadline, share, *rest: round(40 * share))
    X, y, _ = blobs(rows, labels=10)
    model = fit(X, y, **parameters)
    assert (model.evidence_.labels_only_error is not None) == compared


def test_suggested_labels_neither_inflate_the_error_nor_dull_the_confidence():
    y = np.full(900, -1)
    y[LABELED[::2]] = DIGITS[LABELED[::2]]
    confident_shares = []
    for _ in range(3):
        model = fit(PIXELS, y, steps=80)
        confident_shares.append(np.mean(model.predict_proba(PIXELS).max(axis=1) > 0.9))
        unlabeled = y < 0
        suggested = model.suggest(PIXELS, y, count=32)
        y[suggested] = DIGITS[suggested]
    assert interval_holds(model, PIXELS[unlabeled], DIGITS[unlabeled])
    assert model.evidence_.error < 0.1
    assert confident_shares[-1] > max(0.6, confident_shares[0] - 0.1)


@pytest.mark.parametrize("network", [None, own_network])
def test_a_class_with_no_label_is_novel(network, tmp_path):
    X, y, truth = blobs(600, classes=4, labels=8)
    fit(X, np.where(y == 3, -1, y), model=network, steps=150).save(tmp_path)
    model = load(tmp_path, model=network)
    novelty = model.novelty(X)
    assert roc_auc_score(truth == 3, novelty) > 0.9
    assert np.mean(novelty[truth < 3] >= 0.5) < 0.05
    assert ((novelty > 0) & (novelty < 1)).all()
    np.testing.assert_allclose(model.novelty(X[5:6]), novelty[5:6], atol=1e-4)


def test_the_rows_that_were_trained_on_certify_nothing(caplog):
    X, y, truth = blobs(600, labels=30)
    model = fit(X, y)
    assert model.certify(X, y) == np.inf
    assert "An audit of 0 rows" in caplog.text
    drawn = model.audit(X, y, count=60)
    y[drawn] = truth[drawn]
    threshold = model.certify(X, y)
    assert 0.5 < threshold < 1
    assert model.certify(X[drawn], truth[drawn]) == threshold
    assert not set(model.audit(X, y)) & set(drawn)
