"""`wcp label` with a simulated labeler: how quick it is, how few labels it needs, and kills."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPException
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
import torch
from common import asked_parts, print_header, print_row, synthetic_table, timed
from sklearn.linear_model import LogisticRegression
from tasks import for_peers, load

import wcp
from wcp.app.annotations import Annotations
from wcp.app.session import Session
from wcp.modalities import Request as Examples
from wcp.sources.merging import merge_sources
from wcp.sources.opening import open_sources

SEEDS, COUNTS = range(3), (10, 15, 20, 30, 40, 55, 70, 90, 120, 160, 220, 300, 400, 500)


@contextmanager
def served(data, run):
    command = [sys.executable, "-m", "wcp", "label", data, "--out", run, "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as app:
        address, direct = (
            re.search(r"http\S+", app.stdout.readline())[0],
            build_opener(ProxyHandler({})),
        )

        def ask(path, **body):
            content = json.dumps(body).encode() if body else None
            return json.load(
                direct.open(Request(address + path, content, {"Content-Type": "application/json"}))
            )

        while (found := ask("now"))["item"] is None:
            time.sleep(0.05)
        try:
            yield app, ask, found["item"]["row"]
        finally:
            app.terminate()


def table_in(folder, rows):
    X, y = synthetic_table(rows, 20)
    pd.DataFrame(X).round(4).add_prefix("x").to_csv(folder / "data.csv", index=False)
    return folder / "data.csv", [f"class {code}" for code in y]


def session_on(data, folder):
    annotations = Annotations(
        merge_sources(open_sources(data, "train"), None, need_target=False), folder, "classes", {}
    )
    session = Session(annotations, Examples(annotations.X), None, torch.device("cpu"))
    session.sample(10**9)
    session.think()
    return session


def speed(folder):
    """An answer every 0.15 s; only those during a refit count."""
    print_header("rows", "answers", "median, ms", "95th percentile, ms", "the quick learner, s")
    for rows in (10_000, 100_000):
        (data, truth), waits = table_in(folder, rows), []
        with served(data, folder / f"run-{rows}") as (_, ask, row):
            for _ in range(150):
                found, seconds = timed(
                    partial(ask, "answer", rows=[row], label=truth[row], asked=True)
                )
                row = found["item"]["row"]
                waits += [1000 * seconds] * found["state"]["training"]
                time.sleep(0.15)
        thinking = timed(session_on(data, folder / f"run-{rows}").think)[1]
        print_row(
            f"{rows:,}", len(waits), *np.percentile(waits, [50, 95]).round(), f"{thinking:.2f}"
        )


def first_count(errors, goal):
    """Where the mean curve, in straight lines between its points, reaches the `goal`."""
    before = None
    for count, error in zip(COUNTS, errors, strict=False):
        if error <= goal:
            return (
                round(np.interp(goal, (error, before[1]), (count, before[0]))) if before else count
            )
        before = count, error
    return f"over {COUNTS[-1]}"


def by_margin(features, y, tested, truth, seed):
    """Uncertainty sampling with logistic regression, one row at a time after ten random ones."""
    rows = list(np.random.default_rng(seed).choice(len(y), COUNTS[0], replace=False))
    while True:
        model = LogisticRegression(max_iter=200, tol=1e-3).fit(features[rows], y[rows])
        if len(rows) in COUNTS:
            yield 1 - model.score(tested, truth)
        margins = np.diff(np.sort(model.predict_proba(features))[:, -2:])[:, 0]
        margins[rows] = 2
        rows.append(margins.argmin())


def by_wcp(X, y, X_test, truth, seed, folder):
    rows = np.sort(np.random.default_rng(seed).permutation(len(y))[: len(y) * 9 // 10])
    X, y = X.iloc[rows], y[rows]
    X.to_csv(data := folder / f"{seed}.csv", index=False)
    session, few = session_on(data, folder / f"run-{seed}"), np.full(len(y), None)
    for count in range(1, COUNTS[-1] + 1):
        row = session.item()[0]
        session.answer([row], y[row], asked=True)
        few[row] = y[row]
        session.think()
        if count in COUNTS:
            yield 1 - wcp.WCPClassifier(random_state=seed).fit(X, few).score(X_test, truth)


def labels(folder):
    print_header("task", "goal", "uncertainty sampling", "wcp label")
    for name in ("banking77", "pendigits", "flowers"):
        (X, y, X_test, truth), (features, tested) = load(name), for_peers(name)
        classes = np.unique(y)[2::4][:16] if name == "banking77" else y
        pool, test = np.isin(y, classes), np.isin(truth, classes)
        X, y, features = X[pool], y[pool], features[pool]
        X_test, truth, tested = X_test[test], truth[test], tested[test]
        draws = (np.random.default_rng(s).choice(len(y), 500, replace=False) for s in range(10))
        fits = (LogisticRegression(max_iter=200).fit(features[rows], y[rows]) for rows in draws)
        goal = np.mean([1 - model.score(tested, truth) for model in fits])
        (folder / name).mkdir()
        theirs = [by_margin(features, y, tested, truth, seed) for seed in SEEDS]
        ours = [by_wcp(X, y, X_test, truth, seed, folder / name) for seed in SEEDS]
        needed = (first_count(map(np.mean, zip(*c, strict=True)), goal) for c in (theirs, ours))
        print_row(name, f"{goal:.1%}", *needed)


def kills(folder):
    (data, truth), rng = table_in(folder, 5000), np.random.default_rng(0)
    rows = set()
    for _ in range(20):
        with served(data, folder / "killed") as (app, ask, row), suppress(OSError, HTTPException):
            threading.Timer(rng.uniform(0.05, 0.5), os.killpg, (app.pid, signal.SIGKILL)).start()
            while True:
                found = ask("answer", rows=[row], label=truth[row], asked=True)
                rows.add(row)
                row = found["item"]["row"]
    kept = Annotations(
        merge_sources(open_sources(data, "train"), None, need_target=False),
        folder / "killed",
        "classes",
        {},
    ).labels(True)
    lost = sum(kept.get(row) != truth[row] for row in rows)
    print(f"20 kills: {lost} of {len(rows):,} acknowledged answers lost.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in asked_parts(__doc__, speed, labels, kills):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
