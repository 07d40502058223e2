from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import blobs, own_network, pool_of, reviews
from hypothesis import given, strategies as st

from wcp.ensemble.learner import cross_fit
from wcp.learners.config import FitConfig
from wcp.learners.selection import choose_ensemble
from wcp.modalities import Request, fit_modality
from wcp.training.runtime import Runtime

CPU = Runtime(torch.device("cpu"), bfloat16=False)


def spec(pool, modality, **choices):
    torch.manual_seed(0)
    return choose_ensemble(pool, modality, FitConfig(CPU, 0, steps=20, **choices))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), max_size=40))
def test_folds_keep_groups_whole_and_every_class_in_sight(rows):
    codes, groups = torch.tensor([(code, code) for code in range(4)] + rows).T
    pool = pool_of(codes[:, None], codes, groups)
    for visible, validation in pool.folds:
        assert sorted([*visible, *validation]) == list(range(len(codes)))
        assert len(codes[visible].unique()) == 4
        assert not torch.isin(groups[validation], groups[visible]).any()


@given(st.lists(st.integers(1, 12), min_size=2, max_size=6))
def test_each_label_but_a_classs_only_one_is_hidden_once_and_classes_evenly(sizes):
    codes = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    folds = pool_of(codes[:, None], codes).folds
    counts = torch.stack([codes[fold.validation].bincount(minlength=len(sizes)) for fold in folds])
    assert counts.sum(0).tolist() == [size * (size > 1) for size in sizes]
    assert (counts.amax(0) - counts.amin(0)).max() <= 1


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(
            ("table", name)
            for name in ("linear", "process", "forest", "boosting", "graph", "network")
        ),
        *(("text", name) for name in ("kernel", "spelling")),
        *(("own", name) for name in ("labels_only", "network")),
    ],
)
def test_no_learner_reads_the_labels_that_it_is_scored_on(kind, name, text_encoder):
    """Shuffling a fold's labels must leave its scores as they were, the learnt metric included."""
    X, y, _ = blobs(120, labels=10)
    request, choices = Request(X), {"model": own_network} if kind == "own" else {}
    if kind == "text":
        texts, y = reviews()
        request = Request(np.array(texts)[:, None], encoder=text_encoder)
    modality = fit_modality(request)
    pool = pool_of(X[: len(y)], y)
    pool = replace(pool, inputs=modality.encode(request.examples, CPU.device)[0])
    if (kind, name) == ("table", "network"):
        choices = {"method": "supervised"}  # class balance is one term for all the members

    def scores(changed):
        labels = pool.labels.clone()
        order = changed[labels[changed].argsort()]
        labels[order] = labels[order].roll(len(order) // 2)
        assert not len(changed) or not torch.equal(labels, pool.labels)
        chosen = spec(replace(pool, labels=labels), modality, **choices)
        other = replace(pool, labels=labels, folds=pool.folds[: chosen.folds])
        return cross_fit({**chosen.base_learners, "network": chosen.network}[name], other)[
            1
        ].out_of_fold[: len(validation)]

    visible, validation = pool.folds[0]
    untouched = scores(validation[:0])
    torch.testing.assert_close(scores(validation), untouched, atol=2e-3, rtol=0)
    assert (scores(visible) - untouched).abs().max() > 0.1


def test_the_graphs_guesses_reach_the_network_and_are_blind_too(monkeypatch):
    X, y, truth = blobs()
    pool, seen = pool_of(X, y), []
    chosen = spec(pool, fit_modality(Request(X)))
    train = chosen.network.config.trainer
    monkeypatch.setattr(
        chosen.network.config, "trainer", lambda *given: seen.append(given[2]) or train(*given)
    )
    chosen.fit(pool)
    pseudo_labels = seen[-1].pseudo_labels
    assert sorted(pseudo_labels.rows) == list(range(12, 300))
    assert (
        pseudo_labels.probabilities.argmax(2) == torch.tensor(truth)[pseudo_labels.rows]
    ).float().mean() > 0.97
    torch.testing.assert_close(pseudo_labels.probabilities.sum(2), torch.ones(5, 288))
    for member, fold in enumerate(pool.folds):
        labels = pool.labels.index_fill(0, fold.validation, 0)
        ours, other = (
            chosen.base_learners["graph"]
            .fit_folds(replace(pool, labels=given))
            .pseudo_labels.probabilities
            for given in (pool.labels, labels)
        )
        assert torch.equal(ours[member], other[member])
