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
from wcp.uncertainty import Evidence
from wcp.uncertainty.class_prior import ClassPrior

STATED = Evidence(40, [0.5, 0.5], 0.1, (0.05, 0.2), 0.3, 0.05, 0.12, unsettled=0.1)
PIXELS, DIGITS = (part[:900] for part in load_digits(return_X_y=True))
GIVEN = draw_labels(DIGITS, 50, 0)
OTHERS = np.delete(np.arange(900), GIVEN)


def fit(X, y, X_unlabeled=None, **choices):
    return WCPClassifier(**{"steps": 40, "random_state": 0} | choices).fit(X, y, X_unlabeled)


def holds(model, X, truth):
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
    evidence = replace(STATED, **changes)
    assert words in evidence.verdict() + evidence.decision() + evidence.advice()


def test_errors_are_weighted_to_the_pools_mix():
    labels, logit_adjustment = torch.tensor([0, 0, 1, 1]), torch.tensor([1.8, 0.2]).log()
    pool = replace(pool_of(labels[:, None], labels), folds=[Fold(labels[:0], torch.arange(4))])
    held_out = HeldOut(
        replace(pool, prior=ClassPrior(None, logit_adjustment, logit_adjustment.repeat(9, 1))),
        {},
        logit_adjustment,
    )
    network, rival = torch.eye(2)[torch.tensor([[0, 0, 1, 0], [1, 0, 1, 1]])]
    assert (held_out.error(network), held_out.error(rival)) == pytest.approx((0.05, 0.45))
    assert held_out.gain(network, rival)[0] == pytest.approx(0.4)


@pytest.mark.parametrize("equally", [False, True])
def test_the_stated_error_is_near_the_true_one_where_classes_overlap(equally):
    gaps = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        truth = (rng.random(800) < 0.2).astype(int)
        X, given = rng.normal(size=(800, 4)) + truth[:, None], draw_labels(truth, 80, seed, equally)
        model = fit(X[given], truth[given], np.delete(X, given, 0), steps=20)
        gaps.append(model.evidence_.error - 1 + model.score(X, truth))
        assert np.ptp(model.evidence_.interval) < 0.25
    assert abs(np.mean(gaps)) < 0.05


def test_a_pool_of_something_else_changes_nothing_and_gets_no_error():
    alone, beside = (
        fit(PIXELS[GIVEN], DIGITS[GIVEN], pool) for pool in (None, PIXELS[OTHERS] + 12)
    )
    assert np.array_equal(alone.predict_proba(PIXELS), beside.predict_proba(PIXELS))
    assert (beside.evidence_.error, beside.evidence_.interval) == (None, None)
    assert beside.n_unlabeled_ == beside.evidence_.left_out == 850


def test_the_interval_allows_for_the_part_of_the_pool_that_is_something_else():
    pool = PIXELS[OTHERS] + 12 * (OTHERS % 2)[:, None]
    model = fit(PIXELS[GIVEN], DIGITS[GIVEN], pool)
    assert holds(model, pool, DIGITS[OTHERS])
    assert model.score(PIXELS, DIGITS) > 0.8


def test_repeated_labels_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    repeated = np.repeat(rng.normal(size=(30, 20)), 5, 0) + rng.normal(0, 0.01, (150, 20))
    model = fit(repeated, np.repeat(np.arange(30) % 2, 5), rng.normal(size=(500, 20)))
    low, high = model.evidence_.interval
    assert low < 0.5 < high
    assert high - low > 0.28  # as for 30 labels, not 150


@pytest.mark.parametrize(
    ("rows", "choices", "compared"),
    [
        (31, {}, False),
        (31, {"model": own_network}, False),
        (300, {"model": own_network, "steps": None, "time": 0.5}, False),
        (300, {"model": own_network}, True),
        (300, {}, True),
    ],
)
def test_only_an_equal_training_and_a_real_pool_can_show_a_gain(rows, choices, compared):
    model = fit(*blobs(rows, labels=10)[:2], **choices)
    assert (model.evidence_.labels_only_error is not None) == compared


def test_suggested_labels_neither_inflate_the_error_nor_dull_the_confidence():
    y, sure = np.full(900, -1), []
    y[GIVEN[::2]] = DIGITS[GIVEN[::2]]
    for _ in range(3):
        model = fit(PIXELS, y, steps=80)
        sure.append(np.mean(model.predict_proba(PIXELS).max(1) > 0.9))
        blank, picks = y < 0, model.suggest(PIXELS, y, 32)
        y[picks] = DIGITS[picks]
    assert holds(model, PIXELS[blank], DIGITS[blank])
    assert model.evidence_.error < 0.1
    assert sure[-1] > max(0.6, sure[0] - 0.1)


@pytest.mark.parametrize("network", [None, own_network])
def test_a_class_with_no_label_is_novel(network, tmp_path):
    X, y, truth = blobs(600, classes=4, labels=8)
    fit(X, np.where(y == 3, -1, y), model=network, steps=150).save(tmp_path)
    model = load(tmp_path, network)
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
    drawn = model.audit(X, y, 60)
    y[drawn] = truth[drawn]
    assert 0.5 < model.certify(X, y) == model.certify(X[drawn], truth[drawn]) < 1
    assert not set(model.audit(X, y)) & set(drawn)
