import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import blobs, own_network, pets, reviews, stripes
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import wcp
from wcp import WCPClassifier
from wcp.training.loop import Trainer


def quick(steps=30, random_state=0, **parameters):
    return WCPClassifier(steps=steps, random_state=random_state, **parameters)


def keep_first(count, truth):
    """Hide all labels but the first `count`."""
    return np.where(np.arange(len(truth)) < count, truth, -1)


@parametrize_with_checks(
    [quick(steps=15)],
    expected_failed_checks=lambda _: {
        "check_classifiers_classes": "-1 marks an unlabeled row",
        "check_sample_weight_equivalence_on_dense_data": "a repeated label is no more evidence",
        "check_sample_weight_equivalence_on_sparse_data": "a repeated label is no more evidence",
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline():
    X, y, truth = blobs()
    pipeline = make_pipeline(StandardScaler(), quick()).fit(X, y)
    assert pipeline.score(X, truth) > 0.97
    assert pipeline.score(X, y) == 1  # Unlabeled rows do not count.
    assert pipeline[-1].n_unlabeled_ == 288


@pytest.mark.parametrize(
    ("classes", "blank", "wrap"),
    [
        (["a", "b", "c"], None, list),
        ([0.0, 1.0, 2.0], np.nan, np.array),
        ([5, 7, 9], None, lambda y: pd.Series(y, dtype="Int64")),
        (["a", "b", "c"], -1, np.array),
        (["a", "b", "c"], None, lambda y: pd.Series(y, dtype="category")),
    ],
)
def test_predictions_have_the_labels_own_type(classes, blank, wrap, tmp_path):
    X, y, _ = blobs(60)
    labels = wrap([blank if code < 0 else classes[code] for code in y])
    quick().fit(X, labels).save(tmp_path)
    predictions = wcp.load(tmp_path).predict(X[:3]).tolist()
    assert predictions == classes
    assert list(map(type, predictions)) == list(map(type, classes))


def test_minus_one_can_be_a_class_and_is_not_lost_in_silence(caplog):
    X, _, truth = blobs(60)
    assert quick(unlabeled=None).fit(X, truth - 1).classes_.tolist() == [-1, 0, 1]
    quick().fit(X, truth - 1)
    assert "20 rows marked -1" in caplog.text


def test_the_seed_decides_the_model_and_leaves_torchs_alone():
    X, y, _ = blobs()
    before = torch.get_rng_state()
    first, again, other = (
        quick(random_state=seed).fit(X, y).predict_proba(X) for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_unlabeled_rows_may_come_apart():
    table, truth = pets()
    X = table.drop(columns="label")
    reordered = X[6:].iloc[:, ::-1]
    model = quick().fit(X[:6], truth[:6], X_unlabeled=reordered)
    assert model.n_unlabeled_ == 114
    assert model.score(X, truth) == 1


def test_accuracy_skips_unlabeled_rows_and_counts_the_unreadable_and_unknown_as_wrong(monkeypatch):
    X, y, _ = blobs(60)
    model = quick(steps=1).fit(X, y)
    probabilities = np.eye(3)[[0, 1, 2, 0, 0]]
    probabilities[3] = np.nan
    monkeypatch.setattr(model.run_, "predictions", lambda *_: probabilities)
    # The rows are right, wrong, unlabeled, unreadable, and of a class that the model lacks.
    labels = [0, 0, -1, 0, 7]
    assert model.score(X[:5], labels) == 1 / 4
    assert model.score(X[:5], labels, sample_weight=[5, 1, 9, 1, 1]) == 5 / 8
    assert np.isnan(model.score(X[:5], [-1] * 5))


def test_a_scikit_learn_learner_is_recorded_by_name_and_left_unfitted(tmp_path):
    X, y, _ = blobs(60)
    learner = GaussianNB()
    model = quick(steps=5, learners=[learner], checkpoints=tmp_path / "state").fit(X, y)
    model.save(tmp_path / "run")
    assert not hasattr(learner, "classes_")
    stored = json.loads((tmp_path / "run" / "run.json").read_bytes())
    assert stored["parameters"]["learners"] == ["GaussianNB"]
    loaded = wcp.load(tmp_path / "run", learners=[learner])
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_one_label_per_class():
    X, y, truth = blobs(labels=1)
    model = quick().fit(X, y)
    assert model.score(X, truth) > 0.95
    assert "error is unknown" in model.evidence_.verdict()


@pytest.mark.parametrize(
    "choice",
    [
        {"search": wcp.PowerSearch(2)},
        {"mask": "spectral"},
        {"method": "mean_teacher"},
        {"method": "fixmatch"},
    ],
)
def test_searches_and_methods_can_be_chosen(choice):
    X, y, truth = blobs()
    chosen = quick(**choice).fit(X, y)
    default = quick().fit(X, y)
    assert chosen.score(X, truth) > 0.95
    assert chosen.history_ != default.history_


@pytest.mark.parametrize(
    "layout", [lambda x: x, lambda x: x.transpose(0, 3, 1, 2) / 255, lambda x: list(x[..., 0])]
)
def test_image_arrays(layout, tmp_path):
    images, truth = stripes(60)
    X = layout(images)
    model = quick().fit(X, keep_first(10, truth))
    assert model.run_.designs["network"]["kind"] == "whitened_convnet"
    model.save(tmp_path)
    assert wcp.load(tmp_path).score(X, truth) > 0.9


@pytest.mark.parametrize("finetune", [False, True])
def test_texts(text_encoder, finetune, tmp_path):
    texts, truth = reviews()
    model = quick(encoder=text_encoder, finetune=finetune, steps=10, safeguard=not finetune)
    model.fit(texts, keep_first(18, truth)).save(tmp_path)
    np.testing.assert_allclose(
        wcp.load(tmp_path).predict_proba(texts), model.predict_proba(texts), atol=1e-6
    )
    assert model.score(texts, truth) > 0.8
    tuned = [name for name in model.run_.blend.state_dict() if "word_embeddings" in name]
    assert bool(tuned) == finetune


def test_an_idle_text_column_does_not_drown_the_others(text_encoder, tmp_path):
    rng = np.random.default_rng(0)
    words = ["good", "fine", "great", "bad", "poor", "awful"]
    notes = [" ".join(rng.choice(words, 5)) for _ in range(300)]
    X = pd.DataFrame({"size": rng.normal(size=300), "notes": notes})
    truth = (X["size"] > 0).to_numpy(int)
    quick(encoder=text_encoder).fit(X, keep_first(30, truth)).save(tmp_path)
    model = wcp.load(tmp_path)
    assert any(name.startswith("plain") for name in model.run_.blend.experts)
    assert model.score(X, truth) > 0.88


def test_your_own_module_is_copied_and_its_code_is_never_stored(tmp_path):
    X, y, truth = blobs()
    network = own_network((4,), 3)
    untouched = network[1][0].weight.clone()
    model = quick(model=network, steps=150).fit(X, y)
    assert torch.equal(network[1][0].weight, untouched)
    model.save(tmp_path)
    with pytest.raises(wcp.InputError, match="Name the model again"):
        wcp.load(tmp_path)
    assert wcp.load(tmp_path, model=network).score(X, truth) > 0.9
    with pytest.raises(wcp.InputError, match="3 logits"):
        quick(model=own_network((4,), 2)).fit(X, y)


def test_your_own_convnet_may_view_its_activations():
    class Viewing(torch.nn.Sequential):
        def forward(self, images):
            return self[1](self[0](images).view(len(images), -1))

    images, truth = stripes(40)
    network = Viewing(torch.nn.Conv2d(3, 4, 4, 4), torch.nn.LazyLinear(2))
    assert quick(model=network, steps=100).fit(images, truth).predict(images).shape == (40,)


def test_a_time_budget_becomes_a_stored_number_of_steps(tmp_path):
    X, y, _ = blobs()
    first = quick(steps=None, time="1s", checkpoints=tmp_path).fit(X, y)
    resumed = quick(steps=None, time="1s", checkpoints=tmp_path).fit(X, y)
    assert resumed.n_iter_ == first.n_iter_
    assert np.array_equal(first.predict_proba(X), resumed.predict_proba(X))


@pytest.mark.parametrize(
    ("seconds_per_step", "method", "uses_pool"),
    [(100.0, None, False), (1e-6, None, True), (100.0, "softmatch", True)],
)
def test_a_budget_that_ends_in_the_warm_start_goes_to_the_labels(
    tmp_path, monkeypatch, seconds_per_step, method, uses_pool
):
    images, truth = stripes(60)
    y = keep_first(10, truth)
    monkeypatch.setattr(Trainer, "steps_until", lambda *_: 2)
    # The second fit resumes the first at another pace, and must keep to what that one chose.
    for pace in (seconds_per_step, 1e-4 / seconds_per_step):
        monkeypatch.setattr(Trainer, "seconds_per_step", lambda *_, pace=pace: pace)
        model = quick(steps=None, time="1m", method=method, checkpoints=tmp_path).fit(images, y)
        assert model.evidence_.used_unlabeled == uses_pool


@pytest.mark.parametrize("step", [5, 25])
def test_a_fit_on_images_resumes_on_either_side_of_the_warm_starts_end(tmp_path, monkeypatch, step):
    images, truth = stripes(60)
    y = keep_first(10, truth)
    model = quick(checkpoints=tmp_path, checkpoint_every=0)

    def interrupt(stage, done, _):
        if (stage, done) == ("training", step):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("wcp.training.loop.advance", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.fit(images, y)
    resumed = model.fit(images, y).run_.blend.state_dict()
    uninterrupted = quick().fit(images, y).run_.blend.state_dict()
    torch.testing.assert_close(resumed, uninterrupted, rtol=0, atol=0)


def test_the_first_suggestions_cover_every_class():
    X, _, truth = blobs()
    suggested = quick().suggest(X, count=5)
    not_random = suggested[[1, 2, 4]]
    assert sorted(truth[not_random]) == [0, 1, 2]


def test_later_suggestions_lie_on_each_boundary():
    X, y, _ = blobs()
    midpoints = (X[:3] + X[[1, 2, 0]]) / 2
    model = quick(steps=100).fit(X, y)
    X = np.vstack([X, np.repeat(midpoints, 20, axis=0)])
    y = np.append(y, [-1] * 60)
    boundaries = (model.suggest(X, y, count=3) - 300) // 20
    assert sorted(boundaries) == [0, 1, 2]


def test_copies_of_a_row_do_not_crowd_the_suggestions():
    X, y, _ = blobs()
    X = np.vstack([X, np.repeat(X[[50, 0]], 5000, axis=0)])
    y = np.append(y, [-1] * 10_000)
    suggested = quick().fit(X, y).suggest(X, y, count=20)
    with_labeled = np.vstack([X[suggested], X[:12]])
    assert len(np.unique(with_labeled, axis=0)) == 32


def test_weights_favour_a_class_or_some_labels_and_zero_unlabels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    noise = rng.integers(2, size=200)
    assert quick().fit(X, noise, sample_weight=1 + 9 * noise).predict(X).mean() > 0.9

    # Each row comes twice, with opposite labels.
    sides = (X[:, 0] > 0).astype(int)
    twice = np.vstack([X, X])
    y = np.append(sides, 1 - sides)
    is_first = np.arange(400) < 200
    for trusted, expected in ((is_first, sides), (~is_first, 1 - sides)):
        model = quick().fit(twice, y, sample_weight=np.where(trusted, 1.05, 0.05))
        assert model.score(X, expected) > 0.85
    assert quick().fit(twice, y, sample_weight=is_first).n_unlabeled_ == 200
    with pytest.raises(wcp.InputError, match="not negative"):
        quick().fit(X, noise, sample_weight=-np.ones(200))


def test_cross_validation_keeps_the_pool_and_scores_the_labels():
    X, y, _ = blobs(labels=6)
    folds = wcp.LabeledFolds(3)
    names = np.array(["a", "b", "c", None])[y]
    for train, test in folds.split(X, names):
        assert sorted(names[test]) == list("aabbcc")
        assert sorted([*train, *test]) == list(range(300))
    assert cross_val_score(quick(steps=10), X, y, cv=folds).min() > 0.8
    search = GridSearchCV(quick(steps=10), {"method": ["wcp", "vat"]}, cv=folds).fit(X, y)
    assert search.best_estimator_.n_unlabeled_ == 282
    assert search.best_score_ == 1
