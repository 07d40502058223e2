import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import houses, own_network, reviews, stripes
from hypothesis import given, strategies as st
from scipy.stats import beta
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.utils.estimator_checks import parametrize_with_checks

from wcp import InputError, WCPRegressor, load
from wcp.learners.gaussian_process import matern_kernel
from wcp.targets.detection import kind_of
from wcp.uncertainty.certificate import RISK, tolerance

REPEATS = "a repeated label is no more evidence"


def quick(**parameters):
    return WCPRegressor(**{"steps": 30, "random_state": 0, **parameters})


@parametrize_with_checks(
    [quick(steps=10)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": REPEATS for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_stated_error_and_the_intervals_hold(tmp_path):
    table, prices = houses(1000, 80)
    X = table.drop(columns="price")
    quick().fit(X, table.price).save(tmp_path)
    model = load(tmp_path)
    error = root_mean_squared_error(prices, model.predict(X))
    (low, high) = model.evidence_.interval
    assert low < error < high < 10_000
    ends = model.predict_interval(X, 0.8)
    assert 0.7 < np.mean((ends[:, 0] <= prices) & (prices <= ends[:, 1])) < 0.92
    assert model.score(X, prices) == pytest.approx(r2_score(prices, model.predict(X)))
    assert model.evaluate(X, prices)["error"] == pytest.approx(error)
    assert np.abs(model.held_out_.price - prices[:80]).mean() < 8000


def test_minus_one_is_a_value_and_a_large_offset_costs_no_digits():
    X = np.linspace(-1, 1, 60)[:, None]
    assert quick().fit(X, np.sign(X[:, 0])).n_unlabeled_ == 0
    np.testing.assert_allclose(
        quick().fit(X, 1.7e9 + 10 * X[:, 0]).predict(X) - 1.7e9, 10 * X[:, 0], atol=1
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, 2, "dear", None], "'dear' in data row 3 is no number"),
        ([1, 2, np.inf, None], "row 3 is infinite"),
        ([2, 2, None, None], "only one value"),
        ([None] * 4, "No row has a label"),
    ],
)
def test_bad_targets(labels, message):
    with pytest.raises(InputError, match=message):
        quick().fit(np.eye(4), labels)


@pytest.mark.parametrize("kind", ["texts", "tuned", "photos", "pixels", "own"])
def test_every_kind_of_input(kind, text_encoder, image_encoder, tmp_path):
    X, truth = reviews() if kind in ("texts", "tuned") else stripes(40)
    options = {
        "texts": {"encoder": text_encoder},
        "tuned": {"encoder": text_encoder, "finetune": True, "safeguard": False, "steps": 4},
        "photos": {"encoder": image_encoder},
        "pixels": {"steps": 60},
        "own": {"model": own_network},
    }[kind]
    y = np.where(np.arange(40) < 24, 5.0 * truth, np.nan)
    model = quick(**options).fit(X, y)
    model.report(tmp_path / "report.html", X, y)
    assert model.score(X, 5 * truth) > 0.5


def test_through_every_command(wcp):
    table, prices = houses()
    table.to_csv("h.csv", sep=";", decimal=",", index=False)
    table.assign(price=prices).to_csv("truth.csv", index=False)
    trained = wcp("train", "h.csv", "--target", "price", "--steps", 30, "--out", "run")
    assert "as a number" in trained.err
    assert "root mean square error" in trained.out
    assert json.loads(wcp("evaluate", "run", "truth.csv", "--json").out)["r2"] > 0.97
    assert "R²" in wcp("evaluate", "run", "truth.csv").out
    wcp("predict", "run", "h.csv", "--fill", "--out", "filled.csv")
    filled = pd.read_csv("filled.csv", sep=";", decimal=",").price
    assert (filled[:50] == prices[:50]).all()
    assert r2_score(prices, filled) > 0.97

    by_row = dict(zip(zip(table.area, table.age, strict=True), prices, strict=True))
    for command, name in (("suggest", "next.csv"), ("audit", "audit.csv")):
        wcp(command, "run", "h.csv", "--out", name)
        sheet = pd.read_csv(name, dtype=str)
        rows = zip(
            sheet.area.str.replace(",", ".").astype(float), sheet.age.astype(int), strict=True
        )
        sheet.assign(price=[by_row[row] for row in rows]).to_csv(name, index=False)
    said = wcp("predict", "run", "h.csv", "audit.csv", "--precision", 0.9, "--out", "p.csv").out
    assert "At least 90% of them are right to within" in said
    found = pd.read_csv("p.csv")
    assert np.mean((found.wcp_low <= prices) & (prices <= found.wcp_high)) > 0.88
    assert (
        "70 labeled" in wcp("train", "h.csv", "next.csv", "p.csv", "--steps", 5, "--out", "two").err
    )

    wcp("export", "run", "--out", "m.onnx")
    known = json.loads(Path("m.onnx.json").read_text())["inputs"]["categories"]["columns"]["town"]
    towns = np.array([[known.index(town.lower())] for town in table.town])
    inputs = {"numbers": table[["area", "age"]].to_numpy(float), "categories": towns}
    (exported,) = onnxruntime.InferenceSession("m.onnx").run(["prediction"], inputs)
    np.testing.assert_allclose(exported, found.prediction, rtol=1e-3)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["cat", "dog"], "classes"),
        (range(10), "classes"),
        (range(77), "classes"),
        ([1, 2, 3, 4, 5] * 8, "classes"),
        ([0.5, 1, 1.5] * 5, "classes"),
        ([10115, 80331, 20095] * 4, "classes"),
        (["008", "041.1", "410.00"], "classes"),
        (["Paris, France", "Lyon, France", "Rome, Italy"], "classes"),
        (["salt; pepper", "oil"], "classes"),
        (np.linspace(1, 9, 13), "number"),
        ([f"${n * 1700:,}" for n in range(1, 30)], "number"),
        (["a; b", "a", "b; c", "c", "none"], "tags"),
        (["a|b", "b|c", "a|c"], "tags"),
        ([*range(20, 60), *range(30, 50)], None),
    ],
)
def test_the_kind_of_target_is_told_or_asked_for(cells, kind):
    if kind is None:
        with pytest.raises(InputError, match="--task number or --task classes"):
            kind_of(pd.Series(cells, dtype=object))
    else:
        assert kind_of(pd.Series(cells, dtype=object)) == kind


@given(st.integers(1, 300), st.sampled_from([0.8, 0.9, 0.95]))
def test_a_margin_is_the_smallest_order_statistic_that_keeps_its_promise(count, precision):
    rank = tolerance(np.arange(1.0, count + 1), precision).threshold
    broken = beta.cdf(precision, np.arange(1, count + 1), np.arange(count, 0, -1))
    assert rank == min(1 + np.flatnonzero(broken <= RISK), default=np.inf)


def test_the_kernel_is_materns():
    rows = torch.randn(6, 3).double()
    for form, order, scale in (([1, 0, 0], 0.5, 1), ([1, 1, 0], 1.5, 3**0.5)):
        found = matern_kernel(rows, rows, torch.tensor(form))
        np.testing.assert_allclose(found, Matern(scale, nu=order)(rows), atol=0.035)
