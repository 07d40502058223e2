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
from typing import NamedTuple
from urllib import request as http

import numpy as np
import pandas as pd
import torch
from common import asked_parts, print_header, print_row, synthetic_table, timed
from sklearn.linear_model import LogisticRegression
from tasks import for_peers, load

import wcp
from wcp.app.annotations import Annotations
from wcp.app.session import MAX_SAMPLE_SIZE, Session
from wcp.modalities import Request
from wcp.sources.merging import merge_sources
from wcp.sources.opening import open_sources

SEEDS = range(3)
# The test error is measured at these numbers of labels.
COUNTS = (10, 15, 20, 30, 40, 55, 70, 90, 120, 160, 220, 300, 400, 500)
KILLS = 20


class Split(NamedTuple):
    """Rows as wcp takes them, the same rows as a peer's features, and their labels."""

    X: pd.DataFrame
    features: np.ndarray
    y: np.ndarray

    def of_classes(self, classes):
        """Keep the rows of these classes."""
        kept = np.isin(self.y, classes)
        return Split(self.X[kept], self.features[kept], self.y[kept])


class Client:
    """A labeler who talks to a running `wcp label`, and always knows the `row` that it asks."""

    def __init__(self, process):
        self.process = process
        self._address = re.search(r"http\S+", process.stdout.readline())[0]
        self._opener = http.build_opener(http.ProxyHandler({}))
        while (item := self._send("now")["item"]) is None:
            time.sleep(0.05)
        self.row = item["row"]

    def answer(self, label):
        """Label the row that is asked, and give the session's state."""
        body = {"rows": [self.row], "label": label, "asked": True}
        reply = self._send("answer", json.dumps(body).encode())
        self.row = reply["item"]["row"]
        return reply["state"]

    def _send(self, path, content=None):
        request = http.Request(self._address + path, content, {"Content-Type": "application/json"})
        return json.load(self._opener.open(request))


@contextmanager
def served(data, run):
    """Run `wcp label` in a process group of its own, and give a client of it."""
    command = [sys.executable, "-m", "wcp", "label", data, "--out", run, "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield Client(process)
        finally:
            process.terminate()


def write_table(folder, rows):
    """Write a table with no labels, and give its path and the truth."""
    X, y = synthetic_table(rows, columns=20)
    path = folder / "data.csv"
    pd.DataFrame(X).round(4).add_prefix("x").to_csv(path, index=False)
    return path, [f"class {code}" for code in y]


def open_annotations(data, run):
    """Read the table at `data`, with the labels that `run` holds for it."""
    merged = merge_sources(open_sources(data, "train"), None, need_target=False)
    return Annotations(merged, run, task="classes", listed={})


def open_session(data, run):
    """Start a session in this process, with the proxy model alone."""
    annotations = open_annotations(data, run)
    request = Request(annotations.X)
    session = Session(annotations, request, training=None, device=torch.device("cpu"))
    session.resample(MAX_SAMPLE_SIZE)
    session.update_proxy()
    return session


def speed(folder):
    """Answer every 0.15 s, and time the answers that come during a refit."""
    print_header("rows", "answers", "median, ms", "95th percentile, ms", "the proxy model, s")
    for rows in (10_000, 100_000):
        data, truth = write_table(folder, rows)
        run = folder / f"run-{rows}"
        milliseconds = []
        with served(data, run) as client:
            for _ in range(150):
                state, seconds = timed(partial(client.answer, truth[client.row]))
                if state["training"]:
                    milliseconds.append(1000 * seconds)
                time.sleep(0.15)
        median, slow = np.percentile(milliseconds, [50, 95]).round()
        _, proxy_seconds = timed(open_session(data, run).update_proxy)
        print_row(f"{rows:,}", len(milliseconds), median, slow, f"{proxy_seconds:.2f}")


def labels_needed(curves, goal):
    """Find where the mean of the `curves`, in straight lines between its points, reaches `goal`."""
    previous_count = None
    previous_error = None
    # The curves are generators, so nothing is computed beyond the goal.
    for count, errors in zip(COUNTS, zip(*curves, strict=True), strict=False):
        error = np.mean(errors)
        if error <= goal:
            if previous_count is None:
                return count
            return round(np.interp(goal, (error, previous_error), (count, previous_count)))
        previous_count = count
        previous_error = error
    return f"over {COUNTS[-1]}"


def margin_sampling_errors(pool, test, seed):
    """Yield the errors of logistic regression, which picks each row after ten random ones."""
    rows = list(np.random.default_rng(seed).choice(len(pool.y), COUNTS[0], replace=False))
    while True:
        model = LogisticRegression(max_iter=200, tol=1e-3).fit(pool.features[rows], pool.y[rows])
        if len(rows) in COUNTS:
            yield 1 - model.score(test.features, test.y)
        second, first = np.sort(model.predict_proba(pool.features))[:, -2:].T
        margins = first - second
        margins[rows] = np.inf
        rows.append(margins.argmin())


def page_errors(pool, test, seed, folder):
    """Yield the errors of wcp on the rows that the page asks. Each seed has 90% of the pool."""
    shuffled = np.random.default_rng(seed).permutation(len(pool.y))
    rows = np.sort(shuffled[: len(shuffled) * 9 // 10])
    X = pool.X.iloc[rows]
    truth = pool.y[rows]
    data = folder / f"{seed}.csv"
    X.to_csv(data, index=False)
    session = open_session(data, folder / f"run-{seed}")
    y = np.full(len(truth), None)
    for count in range(1, COUNTS[-1] + 1):
        row = session.question().row
        session.answer([row], truth[row], asked=True)
        y[row] = truth[row]
        session.update_proxy()
        if count in COUNTS:
            model = wcp.WCPClassifier(random_state=seed).fit(X, y)
            yield 1 - model.score(test.X, test.y)


def error_of_random_labels(pool, test):
    """Give the mean error of logistic regression on 500 random labels."""
    errors = []
    for seed in range(10):
        rows = np.random.default_rng(seed).choice(len(pool.y), 500, replace=False)
        model = LogisticRegression(max_iter=200).fit(pool.features[rows], pool.y[rows])
        errors.append(1 - model.score(test.features, test.y))
    return np.mean(errors)


def labels(folder):
    """Count the labels that it takes to do as well as 500 random ones."""
    print_header("task", "goal", "uncertainty sampling", "wcp label")
    for name in ("banking77", "pendigits", "flowers"):
        X, y, X_test, y_test = load(name)
        features, test_features = for_peers(name)
        classes = np.unique(y)
        if name == "banking77":
            classes = classes[2::4][:16]
        pool = Split(X, features, y).of_classes(classes)
        test = Split(X_test, test_features, y_test).of_classes(classes)
        goal = error_of_random_labels(pool, test)
        (folder / name).mkdir()
        theirs = [margin_sampling_errors(pool, test, seed) for seed in SEEDS]
        ours = [page_errors(pool, test, seed, folder / name) for seed in SEEDS]
        print_row(name, f"{goal:.1%}", labels_needed(theirs, goal), labels_needed(ours, goal))


def kills(folder):
    """Kill the server at random moments, and count the acknowledged answers that are lost."""
    data, truth = write_table(folder, rows=5000)
    run = folder / "killed"
    rng = np.random.default_rng(0)
    acknowledged = set()
    for _ in range(KILLS):
        with served(data, run) as client, suppress(OSError, HTTPException):
            kill = partial(os.killpg, client.process.pid, signal.SIGKILL)
            threading.Timer(rng.uniform(0.05, 0.5), kill).start()
            while True:
                row = client.row
                client.answer(truth[row])
                acknowledged.add(row)
    kept = open_annotations(data, run).all_labels()
    lost = [row for row in acknowledged if kept.get(row) != truth[row]]
    print(f"{KILLS} kills: {len(lost)} of {len(acknowledged):,} acknowledged answers lost.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in asked_parts(__doc__, speed, labels, kills):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
