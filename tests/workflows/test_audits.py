import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs

from wcp import WCPClassifier

NAMES = np.array(["ash", "elm", "oak", "yew", None])


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    """Give a run, its data and the truth. Of the four kinds, yews are few and have no label."""
    folder = tmp_path_factory.mktemp("trees")
    X, y, truth = blobs(800, classes=4, labels=10)
    table = pd.DataFrame(X.round(3), columns=list("abcd"))
    table["kind"] = NAMES[np.where(y == 3, -1, y)]
    kept = (truth < 3) | (np.arange(800) % 64 == 3)
    table = table[kept].reset_index(drop=True)
    truth = NAMES[truth[kept]]
    table.to_csv(folder / "trees.csv", index=False)
    model = WCPClassifier(steps=60, random_state=0).fit(table[list("abcd")], table.kind)
    model.save(folder / "run")
    model.report(folder / "report.html", table[list("abcd")], table.kind)
    return folder / "run", folder / "trees.csv", table.assign(kind=truth)


def fill_in(sheet, truth, skip=()):
    rows = pd.read_csv(sheet).drop(columns="kind").merge(truth, how="left")
    rows.loc[list(skip), "kind"] = None
    rows[pd.read_csv(sheet).columns].sort_values("a").to_csv(sheet, index=False)
    return rows


def test_an_audit_is_told_its_shortfall_goes_on_and_then_lets_rows_be_accepted(wcp, trees):
    run, data, truth = trees
    wcp("audit", run, data, "--count", 20, "--out", "one.csv")
    first = fill_in("one.csv", truth)
    assert "wcp_guess" not in first
    promise = ["--precision", 0.9, "--out", "out.csv"]
    assert "more. `wcp audit" in wcp("predict", run, data, "one.csv", *promise, code=1).err
    assert not Path("out.csv").exists()

    wcp("audit", run, data, "one.csv", "--count", 110, "--out", "two.csv")
    assert fill_in("two.csv", truth, skip=range(100, 110)).merge(first, on="wcp_row").empty
    output = wcp("predict", run, data, "one.csv", "two.csv", "one.csv", *promise).out
    assert "At least 90% of them are right" in output
    assert "audit of 120 rows" in output
    out = pd.read_csv("out.csv")
    accepted = out.prediction.notna()
    assert accepted.mean() > 0.7
    assert (out.prediction == truth.kind)[accepted].mean() >= 0.9
    assert out.wcp_novel[truth.kind == "yew"].mean() > 0.8
    assert not (accepted & out.wcp_novel).any()


def test_skipping_rows_buys_no_promise(wcp, trees):
    run, data, truth = trees
    wcp("audit", run, data, "--out", "audit.csv")
    fill_in("audit.csv", truth, skip=range(0, 58, 2))
    output = wcp(
        "predict", run, data, "audit.csv", "--precision", 0.9, "--out", "o.csv", code=1
    ).err
    assert "29 audited rows were skipped" in output


def test_suggested_rows_are_no_audit(wcp, trees):
    run, data, truth = trees
    wcp("suggest", run, data, "--count", 60, "--out", "next.csv")
    fill_in("next.csv", truth)
    output = wcp("predict", run, data, "next.csv", "--precision", 0.9, "--out", "o.csv", code=1).err
    assert "drawn at random" in output


def test_novel_rows_are_predicted_unless_there_is_a_threshold_and_are_shown_as_a_group(wcp, trees):
    run, data, _ = trees
    for out, threshold in (("all.csv", 0), ("sure.csv", 0.01)):
        wcp("predict", run, data, "--min-confidence", threshold, "--out", out)
    every = pd.read_csv("all.csv")
    sure = pd.read_csv("sure.csv")
    assert every.prediction.notna().all()
    assert sure.wcp_novel.any()
    assert sure.prediction.isna().equals(sure.wcp_novel)
    assert "Group 1" in (run.parent / "report.html").read_text("utf-8")


def test_evaluate_ranks_learners_columns_and_the_rare_class(wcp, trees):
    run, _, truth = trees
    known = truth[truth.kind != "yew"]
    known[(known.kind != "elm") | (known.index < 90)].to_csv("test.csv", index=False)
    metrics = json.loads(wcp("evaluate", run, "test.csv", "--json").out)
    assert metrics["roc_auc"] > 0.99
    assert [bool(item["thresholds"]) for item in metrics["classes"]] == [False, True, False]
    assert {"network", "forest", "labels_only"} <= {item["learner"] for item in metrics["learners"]}
    assert metrics["columns"][0]["column"] in ("a", "c")
    assert "d" not in [item["column"] for item in metrics["columns"][:2]]
    assert "held out error" in wcp("evaluate", run, "test.csv").out
