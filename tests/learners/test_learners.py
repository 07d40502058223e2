from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import blobs, own_network, pool_of
from sklearn.datasets import make_moons

import wcp
from wcp.geometry import random_walk
from wcp.learners import Fitted, Learner, forest
from wcp.learners.budget import fitted_to_budget
from wcp.learners.config import FitConfig
from wcp.learners.graph import spread_labels
from wcp.targets import Classes, LearnerName
from wcp.training.runtime import Runtime


def test_the_stored_forest_predicts_like_scikit_learns_trees():
    X, _, truth = blobs()
    pool = pool_of(X + 3 * np.random.default_rng(1).normal(size=X.shape), truth)
    learner = forest.ForestLearner(trees=10, width=4)
    scores = learner.fit(pool, torch.arange(200))(pool.inputs)
    trees = learner.grown(pool, torch.arange(200))
    theirs = np.mean([tree.predict(pool.inputs.numpy())[..., 0] for tree in trees], 0)
    np.testing.assert_allclose((scores / 2).exp() - 0.1, theirs, atol=1e-5)
    assert len({tree.node_count for tree in trees}) > 1


def test_a_run_grows_no_faster_than_its_classes(tmp_path):
    def size(classes):
        y = np.arange(3 * classes) % classes
        X = (torch.randn(classes, 8)[y] + 0.3 * torch.randn(len(y), 8)).numpy()
        wcp.WCPClassifier(steps=10, random_state=0).fit(X, y).save(tmp_path, overwrite=True)
        return (tmp_path / "model.safetensors").stat().st_size

    assert size(280) < 4 * size(70)


def test_two_labels_spread_along_two_moons():
    X, y = map(torch.tensor, make_moons(400, noise=0.05, random_state=0))
    first_of_each = torch.stack([y.argmin(), y.argmax()])
    walk, degrees = random_walk(X.float())
    (scores,) = spread_labels(walk, degrees, torch.eye(2)[y], labeled=[first_of_each])
    assert (scores.argmax(dim=1) == y).float().mean() > 0.97


class Parity(Fitted):
    table: torch.Tensor

    def forward(self, rows):
        return self.table[(rows > 0).sum(1) % 2]


class ParityLearner(Learner):
    """It knows what none of wcp's own learners can find from a few labels."""

    name = "parity"
    model = Parity

    def fit(self, pool, visible):
        rows, codes, _ = pool.examples(visible)
        counts = (2 * ((rows > 0).sum(1) % 2) + codes).bincount(minlength=4)
        return Parity(table=(counts.view(2, 2) + 0.1).log())


@pytest.mark.parametrize("model", [None, own_network])
def test_a_learner_from_outside_is_weighed_blended_and_stored(tmp_path, model):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 8)))
    truth = (X.median() < X).sum(axis=1).to_numpy() % 2
    y = np.where(X.index < 150, truth, -1)
    estimator = wcp.WCPClassifier(steps=30, random_state=0, model=model)
    assert estimator.fit(X, y).score(X[150:], truth[150:]) < 0.7
    estimator.set_params(learners=[ParityLearner()]).fit(X, y).save(tmp_path)
    assert wcp.load(tmp_path, model, [ParityLearner()]).score(X[150:], truth[150:]) > 0.9
    with pytest.raises(wcp.InputError, match=r"'parity'.*learners="):
        wcp.load(tmp_path, model)


@pytest.mark.parametrize("name", ["parity", "linear", "graph", "network"])
def test_a_learner_cannot_take_anothers_name(name):
    X, y, _ = blobs()
    renamed = ParityLearner()
    renamed.name = name
    with pytest.raises(wcp.InputError, match=f"already is a learner called '{name}'"):
        wcp.WCPClassifier(steps=10, learners=[ParityLearner(), renamed]).fit(X, y)


@pytest.mark.parametrize(
    ("listed", "used"),
    [
        ([], []),
        ([LearnerName.BOOSTING, LearnerName.GRAPH], ["boosting", "graph"]),
        ([LearnerName.MEAN_FOREST, LearnerName.GAUSSIAN_PROCESS], ["forest", "process"]),
    ],
)
def test_the_target_decides_which_learners_are_used(listed, used, monkeypatch):
    monkeypatch.setattr(Classes, "ensemble", replace(Classes.ensemble, learners=frozenset(listed)))
    X, y, _ = blobs()
    errors = wcp.WCPClassifier(steps=10, random_state=0).fit(X, y).evidence_.learner_errors
    assert set(errors) == {*used, "labels_only", "network"}
    assert {type(name) for name in errors} == {str}


def test_without_a_deadline_the_budget_plans_no_network():
    config = FitConfig(Runtime(torch.device("cpu"), bfloat16=False), seed=0)
    assert fitted_to_budget(config, pool=None, modality=None) is config
