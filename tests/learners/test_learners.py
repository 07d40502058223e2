import numpy as np
import pandas as pd
import pytest
import torch
from helpers import blobs, own_network, pool_of
from sklearn.datasets import make_moons
from sklearn.ensemble import RandomForestClassifier

import wcp
from wcp.learners import Fitted, Learner
from wcp.learners.forest import ForestLearner
from wcp.learners.graph import spread_labels


def test_the_stored_forest_predicts_like_scikit_learns():
    X, _, truth = blobs()
    pool = pool_of(X + 3 * np.random.default_rng(1).normal(size=X.shape), truth)
    torch.manual_seed(0)
    theirs = RandomForestClassifier(10, random_state=int(torch.randint(2**31 - 1, ())))
    theirs.set_params(max_leaf_nodes=3333).fit(pool.inputs[:200], truth[:200])
    torch.manual_seed(0)
    scores = ForestLearner(trees=10).fit(pool, torch.arange(200))(pool.inputs)
    np.testing.assert_allclose(
        (scores / 2).exp() - 0.1, theirs.predict_proba(pool.inputs), atol=1e-5
    )


def test_two_labels_spread_along_two_moons():
    X, y = map(torch.tensor, make_moons(400, noise=0.05, random_state=0))
    first_of_each = torch.stack([y.argmin(), y.argmax()])
    assert (spread_labels(X.float(), y, [first_of_each], 2)[0].argmax(1) == y).float().mean() > 0.97


class Parity(Fitted):
    table: torch.Tensor

    def forward(self, rows):
        return self.table[(rows > 0).sum(1) % 2]


class ParityLearner(Learner):
    """Knows what none of wcp's own learners can find from a few labels."""

    name, model = "parity", Parity

    def fit(self, pool, visible):
        rows, codes = pool.examples(visible)
        counts = (2 * ((rows > 0).sum(1) % 2) + codes).bincount(minlength=4)
        return Parity(table=(counts.view(2, 2) + 0.1).log())


@pytest.mark.parametrize("model", [None, own_network])
def test_a_learner_from_outside_is_weighed_blended_and_stored(tmp_path, model):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 8)))
    truth = (X.median() < X).sum(axis=1).to_numpy() % 2
    y, options = (
        np.where(X.index < 150, truth, -1),
        {"steps": 30, "random_state": 0, "model": model},
    )
    assert wcp.WCPClassifier(**options).fit(X, y).score(X[150:], truth[150:]) < 0.7
    wcp.WCPClassifier(learners=[ParityLearner()], **options).fit(X, y).save(tmp_path)
    assert wcp.load(tmp_path, model, [ParityLearner()]).score(X[150:], truth[150:]) > 0.9
    with pytest.raises(wcp.InputError, match=r"'parity'.*learners="):
        wcp.load(tmp_path, model)


def test_a_learner_cannot_take_anothers_name():
    with pytest.raises(wcp.InputError, match="already is a learner"):
        wcp.WCPClassifier(learners=[ParityLearner(), ParityLearner()]).fit(*blobs()[:2])
