"""Each learner against an independent reference, since the blend would hide a broken one."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, root_mean_squared_error

from wcp.ensemble import make_pool
from wcp.geometry import Projection
from wcp.learners import boosting, gaussian_process
from wcp.learners.boosting import BoostingLearner
from wcp.learners.gaussian_process import GaussianProcessLearner
from wcp.learners.kernel_ridge import KernelRidgeLearner
from wcp.learners.linear import CharNgramLearner
from wcp.learners.tagging import TaggingLearner
from wcp.modalities import NameEmbeddings, NameFeatures
from wcp.targets import Classes, Number, Tags
from wcp.training.batches import as_stored

WIDTH = 4
CLASSES = Classes(column=None, classes=np.arange(3))
NUMBER = Number(column=None, centre=0.0, spread=1.0)
TAGS = Tags(column=None, tags=["a", "b", "c"], thresholds=[0.5] * 3)
IDENTITY = Projection(centre=torch.zeros(WIDTH), matrix=torch.eye(WIDTH))
EUCLIDEAN = SimpleNamespace(projection=lambda pool, visible: IDENTITY)


def random_rows(count, seed):
    return np.random.default_rng(seed).normal(size=(count, WIDTH)).astype(np.float32)


X = random_rows(60, seed=0)
NEW = random_rows(500, seed=1)
WEIGHTS = np.random.default_rng(2).uniform(0.3, 3, size=60).astype(np.float32)


def class_of(rows):
    return np.digitize(rows[:, 0] + 0.5 * rows[:, 1] ** 2, [0, 1])


def number_of(rows):
    return np.sin(2 * rows[:, :1]) + 0.5 * rows[:, 1:2]


def scores_of(learner, target, codes, rows=X, weights=WEIGHTS):
    """Fit `learner` to all of `rows`, and score `NEW`."""
    pool = make_pool(
        inputs=torch.tensor(rows),
        view=as_stored,
        labels=torch.tensor(codes),
        target=target,
        weights=None if weights is None else torch.tensor(weights),
    )
    return learner.fit(pool, torch.arange(len(rows)))(torch.tensor(NEW)).numpy()


@pytest.mark.parametrize(
    ("target", "codes", "wanted"),
    [(NUMBER, number_of(X), number_of(X)), (CLASSES, class_of(X), 8 * np.eye(3)[class_of(X)])],
    ids=["number", "classes"],
)
def test_kernel_ridge_is_scikit_learns(target, codes, wanted):
    reference = KernelRidge(alpha=0.1, kernel="rbf", gamma=1 / (2 * WIDTH))
    reference.fit(X, wanted - wanted.mean(axis=0), sample_weight=WEIGHTS)
    expected = reference.predict(NEW) + wanted.mean(axis=0)
    scores = scores_of(KernelRidgeLearner(IDENTITY), target, codes)
    np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_the_gaussian_process_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(gaussian_process, "_SMOOTHING", 0)
    wanted = 8 * np.eye(3)[class_of(X)]
    kernel = Matern(length_scale=(2 * WIDTH) ** 0.5, nu=0.5)
    reference = GaussianProcessRegressor(kernel, alpha=0.05 / WEIGHTS, optimizer=None)
    expected = reference.fit(X, wanted - wanted.mean(axis=0)).predict(NEW) + wanted.mean(axis=0)
    scores = scores_of(GaussianProcessLearner(EUCLIDEAN), CLASSES, class_of(X))
    np.testing.assert_allclose(scores, expected, atol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_tuning_makes_the_gaussian_process_as_good_as_scikit_learns():
    def error(steps):
        learner = GaussianProcessLearner(EUCLIDEAN, steps)
        scores = scores_of(learner, NUMBER, number_of(X), weights=None)
        return root_mean_squared_error(number_of(NEW), scores)

    kernel = ConstantKernel() * Matern(np.ones(WIDTH), nu=1.5) + WhiteKernel()
    reference = GaussianProcessRegressor(kernel).fit(X, number_of(X))
    optimum = root_mean_squared_error(number_of(NEW), reference.predict(NEW))
    assert error(steps=30) < optimum < error(steps=0)


def ridge_for(rows):
    """Make the ridge regression whose penalty is 0.3 of the rows' mean squared length."""
    return Ridge(alpha=0.3 * rows.var(axis=0).sum(), fit_intercept=False)


def test_the_ridge_on_character_ngrams_is_scikit_learns():
    ngrams = X[:, 1:]
    wanted = number_of(X)[:, 0]
    reference = ridge_for(ngrams).fit(ngrams - ngrams.mean(axis=0), wanted - wanted.mean(), WEIGHTS)
    expected = reference.predict(NEW[:, 1:] - ngrams.mean(axis=0)) + wanted.mean()
    scores = scores_of(CharNgramLearner(start=1), NUMBER, number_of(X))
    np.testing.assert_allclose(scores[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize("with_names", [False, True])
def test_tagging_is_a_logistic_regression_on_ridges_that_left_each_row_out(with_names):
    rng = np.random.default_rng(3)
    tags = (X[:, :3] + 0.5 * rng.normal(size=(60, 3)) > 0.5).astype(np.float32)
    name_vectors = np.eye(3, WIDTH, dtype=np.float32)

    def ridge(training_rows, rows):
        model = ridge_for(X).fit(
            (X - X.mean(axis=0))[training_rows],
            (tags - tags.mean(axis=0))[training_rows],
            sample_weight=WEIGHTS[training_rows],
        )
        return model.predict(rows - X.mean(axis=0)) + tags.mean(axis=0)

    def predictors(rows, estimates):
        columns = [estimates, np.ones_like(estimates)]
        if with_names:
            directions = (name_vectors - name_vectors.mean(axis=0)).T
            columns.append((rows - X.mean(axis=0)) @ directions / (X @ directions).std(axis=0))
        return np.stack(columns, axis=-1).astype(float)

    left_out = np.concatenate([ridge(np.arange(60) != row, X[[row]]) for row in range(60)])
    features = predictors(X, left_out)
    prior_mean = np.array([10, -4.5, 0.6])[: features.shape[-1]]
    prior_width = np.array([4, 2, 0.5])[: features.shape[-1]]

    def negative_log_posterior(weights):
        nll = -log_expit((2 * tags - 1) * (features @ weights)).sum()
        return nll + np.square((weights - prior_mean) / prior_width).sum() / 2

    weights = minimize(negative_log_posterior, prior_mean).x
    expected = predictors(NEW, ridge(slice(None), NEW)) @ weights
    name_embeddings = NameEmbeddings(NameFeatures(torch.tensor(name_vectors), slice(0, WIDTH)))
    scores = scores_of(TaggingLearner(name_embeddings if with_names else None), TAGS, tags)
    np.testing.assert_allclose(scores, expected, atol=5e-3)


class NoBootstrap(np.random.RandomState):
    def exponential(self, size):
        return np.ones(size)


def test_boosting_without_its_randomness_and_damping_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(boosting, "new_random_state", lambda: NoBootstrap(0))
    monkeypatch.setattr(boosting, "_FEATURE_SHARE", 1)
    monkeypatch.setattr(boosting, "_DAMPING", 1e-12)
    monkeypatch.setattr(boosting, "_ROWS_PER_LEAF", 60)
    one_tag = Tags(column=None, tags=["a"], thresholds=[0.5])
    rows = random_rows(250, seed=4)
    tag = np.random.default_rng(5).random(250) < expit(2 * number_of(rows)[:, 0])
    codes = tag[:, None].astype(np.float32)
    reference = GradientBoostingClassifier(n_estimators=4, learning_rate=0.6, max_depth=2)
    expected = reference.fit(rows, tag).decision_function(NEW)
    scores = scores_of(BoostingLearner(trees=4, width=WIDTH), one_tag, codes, rows, weights=None)
    # Two splits may part the training rows alike, and a new row differently.
    assert np.isclose(scores[:, 0], expected, atol=1e-4).mean() > 0.98


def test_boosting_as_it_is_errs_about_as_little_as_scikit_learns():
    rows = random_rows(300, seed=4)
    learner = BoostingLearner(trees=60, width=WIDTH)

    scores = scores_of(learner, NUMBER, number_of(rows), rows, weights=None)
    regressor = GradientBoostingRegressor(random_state=0).fit(rows, number_of(rows)[:, 0])
    theirs = root_mean_squared_error(number_of(NEW), regressor.predict(NEW))
    # Our random cuts lose on labels without noise. A constant has five times their error.
    assert root_mean_squared_error(number_of(NEW), scores) < 2 * theirs

    scores = scores_of(learner, CLASSES, class_of(rows), rows, weights=None)
    classifier = GradientBoostingClassifier(n_estimators=40, random_state=0)
    theirs = log_loss(class_of(NEW), classifier.fit(rows, class_of(rows)).predict_proba(NEW))
    assert log_loss(class_of(NEW), softmax(scores.astype(float), axis=1)) < 1.2 * theirs
