import json
import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import stripes, tagged
from hypothesis import given, strategies as st
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.utils.estimator_checks import parametrize_with_checks

from wcp import InputError, WCPClassifier, WCPTagger, load
from wcp.data.parsing.tag_cells import tag_lists
from wcp.targets import Tags


def quick(**parameters):
    return WCPTagger(**{"steps": 30, "random_state": 0, **parameters})


@parametrize_with_checks([quick(steps=5)], legacy=False)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_lists_in_and_out(tmp_path):
    X, y, truth = tagged()
    quick().fit(X, y).save(tmp_path)
    model = pickle.loads(pickle.dumps(load(tmp_path)))
    matrices = (MultiLabelBinarizer().fit_transform(tags) for tags in (truth, model.predict(X)))
    assert model.score(X, truth) == pytest.approx(f1_score(*matrices, average="micro"))
    assert model.predict(X[:20]) == truth[:20]
    assert (model.n_unlabeled_, len(model.thresholds_)) == (220, 3)
    assert model.evidence_.interval[1] >= max(0.01, 1 - model.score(X, truth))
    assert model.score(X[:1], [[*truth[0], "unheard of"]]) < 1


def test_a_matrix_in_and_out():
    X, _, truth = tagged()
    matrix = MultiLabelBinarizer().fit_transform(truth)
    y = pd.DataFrame(
        np.where(X.index.to_numpy()[:, None] < 80, matrix, np.nan), columns=list("xyz")
    )
    model = quick().fit(X, y)
    assert model.classes_.tolist() == list("xyz")
    assert np.mean(model.predict(X) == matrix) > 0.98
    assert min(model.suggest(X, y)) >= 80


def test_tags_for_images_and_lists_for_the_wrong_estimator():
    images, truth = stripes(40)
    y = [["bar", "down"][: 1 + kind] for kind in truth]
    assert quick(steps=60).fit(images, y).score(images, y) > 0.9
    with pytest.raises(InputError, match="WCPTagger"):
        WCPClassifier().fit(images, y)
    with pytest.raises(InputError, match="only classes"):
        quick(method="fixmatch").fit(images, y)


def test_cells():
    cells = ["a; b ", "", None, "None", "['a', 'b']", "[]", ("a",), "a;"]
    assert tag_lists(cells, None, ";") == [["a", "b"], None, None, [], ["a", "b"], [], ["a"], ["a"]]


@given(st.integers(0, 99))
def test_the_rows_errors_average_to_one_minus_f1(seed):
    torch.manual_seed(seed)
    scores = torch.randn(30, 4)
    labels = torch.rand(30, 4).round()
    errors = Tags(None, list("abcd"), [0.5] * 4).errors(scores, labels)
    assert errors.mean() == pytest.approx(
        1 - f1_score(labels, scores > 0, average="micro"), abs=1e-5
    )


def test_through_every_command(wcp):
    X, y, truth = tagged()
    cells = ["; ".join(tags) or "none" for tags in truth]
    table = X.round(3).assign(id=range(300), label=cells)
    table.to_csv("truth.csv", index=False)
    table.assign(label=y).to_parquet("t.parquet")
    table.assign(label=table.label[:80]).to_csv("t.csv", index=False)
    for name in ("t.parquet", "t.csv"):
        assert "with 3 tags" in wcp("train", name, "--steps", 30, "--out", "run", "--overwrite").err
    assert json.loads(wcp("evaluate", "run", "truth.csv", "--json").out)["error"] < 0.03
    assert "big a" in wcp("evaluate", "run", "truth.csv").out
    wcp("predict", "run", "t.csv", "--fill", "--out", "filled.csv")
    assert np.mean(pd.read_csv("filled.csv").label == cells) > 0.95
    for command in ("suggest", "audit"):
        wcp(command, "run", "t.csv", "--out", f"{command}.csv")
        sheet = pd.read_csv(f"{command}.csv")
        sheet.assign(label=table.label[sheet.id].tolist()).to_csv(f"{command}.csv", index=False)
    assert (
        "At least 90%"
        in wcp("predict", "run", "t.csv", "audit.csv", "--precision", 0.9, "--out", "p.csv").out
    )
    assert "100 labeled" in wcp("train", "t.csv", "suggest.csv", "--steps", 5, "--out", "two").err
    wcp("export", "run", "--out", "m.onnx")
    (found,) = onnxruntime.InferenceSession("m.onnx").run(None, {"numbers": X.round(3).to_numpy()})
    np.testing.assert_allclose(found, load("run").predict_proba(table), atol=1e-4)
    assert json.loads(Path("m.onnx.json").read_text())["tags"] == ["big a", "big b", "big c"]
