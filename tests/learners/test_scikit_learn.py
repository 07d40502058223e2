import json
import pickle

import numpy as np
import pytest
import torch
from helpers import blobs, houses, own_network, stripes, tagged
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR

import wcp
from wcp.ensemble import make_pool
from wcp.learners import as_learners
from wcp.targets import Classes, Tags
from wcp.training.batches import as_stored

X = np.random.default_rng(0).normal(size=(60, 3))
WEIGHTS = np.linspace(0.2, 3, 60)
CODES = X.argmax(axis=1)
TAG_CODES = (X > 0).astype(np.float32)


def fitted_model(estimator, codes):
    """Fit the adapter to all of `X`, as classes if the codes are a vector and else as tags."""
    if codes.ndim == 1:
        target = Classes(column=None, classes=np.unique(codes))
    else:
        target = Tags(column=None, tags=list("abc")[: codes.shape[1]], thresholds=[])
    pool = make_pool(
        inputs=torch.tensor(X),
        view=as_stored,
        labels=torch.tensor(codes),
        target=target,
        weights=torch.tensor(WEIGHTS),
    )
    (learner,) = as_learners([estimator])
    return learner.fit(pool, torch.arange(len(X)))


def scores_of(estimator, codes):
    return fitted_model(estimator, codes)(torch.tensor(X)).numpy()


def test_probabilities_become_scores_and_weights_reach_a_pipelines_last_step():
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    scores = scores_of(pipeline, CODES)
    assert not hasattr(pipeline, "classes_")
    pipeline.fit(X, CODES, logisticregression__sample_weight=WEIGHTS)
    np.testing.assert_allclose(softmax(scores, axis=1), pipeline.predict_proba(X), atol=5e-3)


def test_an_estimator_that_takes_no_weights_does_without_and_zeros_stay_finite():
    scores = scores_of(KNeighborsClassifier(1), CODES)
    np.testing.assert_allclose(np.exp(scores), np.eye(3)[CODES].clip(min=0.002))


def test_a_binary_decision_function_is_the_difference_of_two_scores():
    scores = scores_of(SVC(), CODES % 2)
    expected = SVC().fit(X, CODES % 2, WEIGHTS).decision_function(X)
    np.testing.assert_allclose(scores[:, 1] - scores[:, 0], expected)


@pytest.mark.parametrize("power", [1, 3])
def test_loading_warns_if_the_same_parameters_hide_other_code(power, caplog):
    def pipeline(power):
        return make_pipeline(FunctionTransformer(lambda rows: rows**power), LogisticRegression())

    stored = fitted_model(pipeline(1), CODES).state_dict()
    fitted_model(pipeline(power), CODES).load_state_dict(stored)
    assert ("has learnt something else" in caplog.text) == (power != 1)


def test_a_regressor_learns_classes_by_their_regression_targets():
    expected = Ridge().fit(X, 8 * np.eye(3)[CODES], WEIGHTS).predict(X)
    np.testing.assert_allclose(scores_of(Ridge(), CODES), expected)


@pytest.mark.parametrize(
    "estimator",
    [RandomForestClassifier(10), OneVsRestClassifier(LogisticRegression()), RidgeClassifier()],
    ids=["a list of probabilities", "a matrix of them", "a decision function"],
)
@pytest.mark.parametrize("tags", [1, 2, 3])
def test_every_layout_of_tags_gives_log_odds(estimator, tags):
    codes = TAG_CODES[:, :tags]
    assert np.mean((scores_of(estimator, codes) > 0) == codes) > 0.85


def test_a_tag_that_a_fold_never_or_always_has():
    codes = TAG_CODES.copy()
    codes[:, 1:] = [0, 1]
    probabilities = expit(scores_of(RandomForestClassifier(5), codes))
    np.testing.assert_allclose(probabilities[:, 1:], codes[:, 1:], atol=0.01)


def test_the_fit_seeds_an_estimator_unless_the_user_has():
    def seed_after(torch_seed, random_state):
        torch.manual_seed(torch_seed)
        forest = RandomForestClassifier(2, random_state=random_state)
        return fitted_model(make_pipeline(forest), CODES).estimator[-1].random_state

    assert seed_after(0, None) == seed_after(0, None) != seed_after(1, None)
    assert seed_after(0, random_state=7) == 7


def test_names_are_unique_and_wrapping_twice_changes_nothing():
    learners = as_learners([SVC(), make_pipeline(StandardScaler(), SVC()), Ridge()])
    assert [learner.name for learner in learners] == ["SVC", "SVC_2", "Ridge"]
    assert as_learners(learners) == learners
    assert as_learners([SVC(), *learners])[0].name == "SVC_3"


def on_parity(last_step):
    parity = FunctionTransformer(lambda rows: np.sign(rows).prod(axis=1, keepdims=True))
    return make_pipeline(parity, last_step)


def test_an_estimator_that_knows_better_takes_over_the_blend(tmp_path):
    rows = np.random.default_rng(0).normal(size=(400, 6))
    truth = (rows > np.median(rows, axis=0)).sum(axis=1) % 2
    y = np.where(np.arange(400) < 150, truth, -1)
    learners = [LogisticRegression(), on_parity(LogisticRegression())]
    model = wcp.WCPClassifier(learners=learners, steps=20, random_state=0).fit(rows, y)
    errors = model.evidence_.learner_errors
    assert min(errors, key=errors.get) == "LogisticRegression_2"
    assert model.score(rows, truth) > 0.85

    model.save(tmp_path)
    again = [LogisticRegression(), on_parity(LogisticRegression())]
    assert wcp.load(tmp_path, learners=again).score(rows, truth) == model.score(rows, truth)
    with pytest.raises(wcp.InputError, match=r"logisticregression__max_iter was 100, not 5"):
        wcp.load(tmp_path, learners=[again[0], on_parity(LogisticRegression(max_iter=5))])
    with pytest.raises(wcp.InputError, match=r"'LogisticRegression.*pass it again"):
        wcp.load(tmp_path)
    with pytest.raises(wcp.InputError, match=r"'LogisticRegression.*cannot be exported"):
        model.export(tmp_path / "model.onnx")
    assert not list(tmp_path.glob("model.onnx*"))


def examples_for(name):
    if name == "houses":
        table, _ = houses(120)
        return table.drop(columns="price"), table.price
    if name == "stripes":
        return stripes(40, side=8)
    rows, labels, _ = {"blobs": blobs, "tagged": tagged}[name](120)
    return rows, labels


@pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning")
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (wcp.WCPClassifier(learners=[SVC(probability=True)]), "blobs"),
        (wcp.WCPClassifier(learners=[SVC()], model=own_network), "stripes"),
        (wcp.WCPRegressor(learners=[Ridge()]), "houses"),
        (wcp.WCPTagger(learners=[RandomForestClassifier(10)]), "tagged"),
    ],
    ids=["classes", "images", "number", "tags"],
)
def test_a_blended_estimator_survives_cloning_pickling_and_saving(model, data, tmp_path):
    rows, labels = examples_for(data)
    model = clone(model).set_params(steps=10, random_state=0).fit(rows, labels)
    name = type(model.learners[0]).__name__
    assert name in model.run_.blend.experts

    model.save(tmp_path / "run")
    stored = json.loads((tmp_path / "run" / "run.json").read_text())
    assert stored["parameters"]["learners"] == [name]
    loaded = wcp.load(tmp_path / "run", model=model.model, learners=clone(model.learners))
    loaded.save(tmp_path / "again")
    loaded_twice = wcp.load(tmp_path / "again", model=model.model, learners=model.learners)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    expected = getattr(model, method)(rows)
    for copy in (loaded, loaded_twice, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(getattr(copy, method)(rows), expected, rtol=1e-4, atol=1e-5)
    assert np.isfinite(loaded.novelty(rows)).all()
    loaded.report(tmp_path / "report.html", rows, labels)
    assert name in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (wcp.WCPRegressor(learners=[SVC()]), "houses", "SVC is a classifier.*Pass a regressor"),
        (wcp.WCPClassifier(learners=[SVR()]), "blobs", "SVR cannot learn.*MultiOutputRegressor"),
        (wcp.WCPTagger(learners=[SVC()]), "tagged", "SVC cannot learn.*OneVsRestClassifier"),
        (wcp.WCPClassifier(learners=[KNeighborsClassifier(50)]), "blobs", "n_neighbors"),
        (wcp.WCPClassifier(learners=[VotingClassifier([("a", SVC())])]), "blobs", "neither"),
        (wcp.WCPClassifier(learners=[KMeans()]), "blobs", r"KMeans\(\) cannot be a learner"),
        (wcp.WCPClassifier(learners=["svm"]), "blobs", "'svm' cannot be a learner"),
        (wcp.WCPClassifier(learners=[SVC]), "blobs", r"Write SVC\(\)"),
        (wcp.WCPClassifier(learners=RandomForestClassifier()), "blobs", "must be a list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_does_not_suit_gets_a_clear_message(model, data, message):
    rows, labels = examples_for(data)
    model.steps = 2
    with pytest.raises(wcp.InputError, match=message):
        model.fit(rows, labels)
