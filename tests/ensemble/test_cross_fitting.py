from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import blobs, own_network, pool_of, reviews
from hypothesis import given, strategies as st

from wcp import WCPClassifier
from wcp.ensemble.learner import cross_fit
from wcp.learners.config import FitConfig
from wcp.learners.selection import choose_ensemble
from wcp.learners.stage import Stage
from wcp.modalities import Request, fit_modality
from wcp.training.runtime import Runtime

CPU = Runtime(torch.device("cpu"), bfloat16=False)


def ensemble_for(pool, modality, model=None):
    torch.manual_seed(0)
    return choose_ensemble(pool, modality, FitConfig(CPU, seed=0, steps=20, model=model))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), max_size=40))
def test_folds_keep_groups_whole_and_every_class_visible(rows):
    codes, groups = torch.tensor([(code, code) for code in range(4)] + rows).T
    pool = pool_of(codes[:, None], codes, groups)
    for visible, validation in pool.folds:
        assert sorted([*visible, *validation]) == list(range(len(codes)))
        assert len(codes[visible].unique()) == 4
        assert not torch.isin(groups[validation], groups[visible]).any()


@given(st.lists(st.integers(1, 12), min_size=2, max_size=6))
def test_each_label_but_a_classs_only_one_is_held_out_once_and_classes_evenly(sizes):
    codes = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    folds = pool_of(codes[:, None], codes).folds
    counts = torch.stack([codes[fold.validation].bincount(minlength=len(sizes)) for fold in folds])
    assert counts.sum(0).tolist() == [size if size > 1 else 0 for size in sizes]
    assert (counts.amax(0) - counts.amin(0)).max() <= 1


def with_shuffled_labels(pool, rows):
    """Give most of these rows another class, and keep the classes' counts."""
    labels = pool.labels.clone()
    by_class = rows[labels[rows].argsort()]
    labels[by_class] = labels[by_class].roll(len(rows) // 2)
    assert not torch.equal(labels, pool.labels)
    return replace(pool, labels=labels)


@pytest.mark.parametrize(
    ("data", "name"),
    [
        ("table", "linear"),
        ("table", "process"),
        ("table", "forest"),
        ("table", "boosting"),
        ("table", "graph"),
        ("table", "labels_only"),
        ("table", "network"),
        ("text", "kernel"),
        ("text", "spelling"),
        ("own", "labels_only"),
        ("own", "network"),
    ],
)
def test_no_learner_reads_the_labels_that_it_is_scored_on(data, name, text_encoder):
    """Shuffling a fold's labels must leave its scores as they were, the learnt metric included."""
    X, y, _ = blobs(120, labels=10)
    request = Request(X)
    if data == "text":
        texts, y = reviews()
        request = Request(np.array(texts)[:, None], encoder=text_encoder)
    modality = fit_modality(request)
    inputs, _ = modality.encode(request.examples, CPU.device)
    pool = pool_of(inputs, y)
    visible, validation = pool.folds[0]

    def first_folds_scores(pool):
        spec = ensemble_for(pool, modality, model=own_network if data == "own" else None)
        learner = spec.network if name == "network" else spec.base_learners[name]
        _, scores = cross_fit(learner, replace(pool, folds=pool.folds[: spec.folds]))
        return scores.out_of_fold[: len(validation)]

    original = first_folds_scores(pool)
    leak = (first_folds_scores(with_shuffled_labels(pool, validation)) - original).abs().max()
    learnt = (first_folds_scores(with_shuffled_labels(pool, visible)) - original).abs().max()
    assert learnt > 0.1
    if (data, name) == ("table", "network"):
        # The default method's class balance is one term for all members, and couples them.
        assert leak < 0.005 * learnt
    else:
        assert leak < 2e-3


def test_labels_that_can_only_be_memorised_score_as_chance_in_a_default_fit():
    """This covers what passes between learners: the prior, the pseudo-labels and the blend."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 20))
    y = np.where(np.arange(400) < 120, rng.integers(4, size=400), -1)
    model = WCPClassifier(steps=200, random_state=0).fit(X, y)
    inputs, _ = model.run_.modality.encode(X[:120], CPU.device)
    memorised = model.run_.blend.experts["network"](inputs).argmax(dim=1).numpy()
    assert np.mean(memorised == y[:120]) > 0.95
    assert min(model.evidence_.learner_errors.values()) > 0.6  # Chance is 0.75.
    assert model.evidence_.error > 0.6


def test_the_graphs_pseudo_labels_reach_the_network(monkeypatch):
    X, y, truth = blobs()
    pool = pool_of(X, y)
    training_sets = {}
    make_trainer = Stage.trainer

    def spy(stage, model, data, *rest):
        training_sets[stage.name] = data
        return make_trainer(stage, model, data, *rest)

    monkeypatch.setattr(Stage, "trainer", spy)
    ensemble_for(pool, fit_modality(Request(X))).fit(pool)
    rows = training_sets["training"].pseudo_labels.rows
    probabilities = training_sets["training"].pseudo_labels.probabilities
    assert sorted(rows) == list(range(12, 300))
    assert (probabilities.argmax(dim=2) == torch.tensor(truth)[rows]).float().mean() > 0.97
    torch.testing.assert_close(probabilities.sum(dim=2), torch.ones(5, 288))


def test_a_members_pseudo_labels_ignore_its_held_out_labels():
    X, y, _ = blobs()
    pool = pool_of(X, y)
    graph = ensemble_for(pool, fit_modality(Request(X))).base_learners["graph"]
    original = graph.fit_folds(pool).pseudo_labels.probabilities
    for member, fold in enumerate(pool.folds):
        changed_pool = replace(pool, labels=pool.labels.index_fill(0, fold.validation, 0))
        changed = graph.fit_folds(changed_pool).pseudo_labels.probabilities
        assert torch.equal(changed[member], original[member])
        assert not torch.equal(changed, original)
