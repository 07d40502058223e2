from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from helpers import blobs, own_network, pool_of

from wcp import InputError, WCPClassifier
from wcp.common.options import seconds_in
from wcp.fitting import NETWORK, Blend, Learner, Lineup, blended, make_pool
from wcp.fitting.held_out import HeldOut
from wcp.fitting.learner import Scores
from wcp.fitting.pool import Fold
from wcp.targets import Mix, Target
from wcp.targets.class_mix import balanced
from wcp.training.batches import as_stored


def test_balancing_reaches_the_mix():
    mix = torch.tensor([0.7, 0.2, 0.1])
    torch.testing.assert_close(balanced(torch.randn(2, 500, 3), mix).mean(1), mix.expand(2, 3))


def test_pooling_finds_the_temperature_and_ignores_noise():
    logits = 2 * torch.randn(50_000, 4)
    codes = torch.distributions.Categorical(logits=logits).sample()
    pool = pool_of(logits, codes)
    pool = replace(pool, folds=[Fold(pool.labeled[:0], torch.arange(50_000))])
    scores = [Scores(held, None, None) for held in (4 * logits, torch.randn(50_000, 4))]
    weights = HeldOut(pool, {}, torch.zeros(4)).weights(scores, (1.0, 1.0))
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


@pytest.mark.parametrize("model", [None, own_network])
def test_without_the_safeguard_the_pools_mix_is_still_estimated(model):
    X, y, truth = blobs(3000, labels=10)
    rows = np.flatnonzero((truth == 0) | (np.arange(3000) < 150))
    fitted = WCPClassifier(model=model, safeguard=False, steps=400, random_state=0).fit(
        X[rows], y[rows]
    )
    assert list(fitted.run_.blend.experts) == ["network"]
    assert fitted.evidence_.labels_only_error is None
    assert fitted.evidence_.class_mix[0] == pytest.approx(np.mean(truth[rows] == 0), abs=0.1)
    assert fitted.score(X[rows], truth[rows]) > 0.95


class Number(Target):
    """A toy, to show that nothing in `fitting` needs classes."""

    names = ("value",)
    encode = decide = to_json = from_json = None

    def strata(self, labels):
        return -labels.isnan().long()

    def pool_mix(self, survey):
        return Mix.unshifted(torch.ones(1))

    def answers(self, scores):
        return scores

    def errors(self, scores, labels):
        return (scores[:, 0] - labels).square()

    def misfit(self, scores, labels):
        return self.errors(scores, labels)


@dataclass
class OneColumn(Learner):
    name = "one column"
    column: int

    def fit(self, pool, visible):
        rows, values, _ = pool.examples(visible)
        model, chosen = torch.nn.Linear(2, 1, bias=False), rows[:, self.column]
        model.weight.data = torch.eye(2)[[self.column]] * (chosen @ values) / (chosen @ chosen)
        return model


def test_another_kind_of_target_takes_the_same_course():
    X = torch.randn(400, 2)
    values = torch.where(torch.arange(400) < 100, 3 * X[:, 1], torch.nan)
    lineup = Lineup(OneColumn(0), {"rival": OneColumn(1)}, surveyed=100)
    fits, held_out = lineup.fit(make_pool(X, as_stored, values, Number()))
    weights, share, _ = blended(held_out, NETWORK, ["rival"])
    tensors = {"weights": torch.tensor(list(weights.values())), "bias": torch.zeros(1)}
    model = Blend({name: fits[name].model for name in weights}, Number(), **tensors)
    assert share < 0.1
    torch.testing.assert_close(model(X)[:, 0], 3 * X[:, 1], atol=0.3, rtol=0)
