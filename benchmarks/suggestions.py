"""Five rounds of labeling: `suggest` against random and least-confidence picks."""

import argparse

import numpy as np
from common import hide, print_hardware, print_header, print_row, spread
from tasks import load

from wcp import WCPClassifier

# The first labels, and those added each round. Pools and schedules are cut to keep this short.
TASKS = {"pendigits": (20, 10), "dry_bean": (14, 10), "letter": (52, 40)}
POOL = 4000
STEPS = 200
ROUNDS = 5


def picks(strategy, model, X, few, count, rng):
    unlabeled = np.flatnonzero([label is None for label in few])
    if strategy == "suggest":
        return model.suggest(X, few, count)
    if strategy == "random":
        return rng.choice(unlabeled, count, replace=False)
    return unlabeled[model.predict_proba(X.iloc[unlabeled]).max(1).argsort()[:count]]


def curves(name, seed):
    X, y, X_test, y_test = load(name)
    rng = np.random.default_rng(seed)
    (first, count) = TASKS[name]
    rows = rng.choice(len(y), POOL, replace=False)
    X = X.iloc[rows].astype(float)
    y = y[rows]
    start = hide(y, first, seed)
    first_model = WCPClassifier(steps=STEPS, random_state=seed).fit(X, start)
    for strategy in ("random", "least confidence", "suggest"):
        model = first_model
        few = start.copy()
        errors = [100 * (1 - first_model.score(X_test, y_test))]
        for _ in range(ROUNDS):
            chosen = picks(strategy, model, X, few, count, rng)
            few[chosen] = y[chosen]
            model = WCPClassifier(steps=STEPS, random_state=seed).fit(X, few)
            errors.append(100 * (1 - model.score(X_test, y_test)))
        yield strategy, errors


def share_needed(errors, goal):
    """The share of the added labels at which the mean curve first reaches `goal`."""
    fine = np.linspace(0, 1, 101)
    reached = np.interp(fine, np.linspace(0, 1, len(errors)), errors) <= goal + 1e-9
    return f"{fine[reached.argmax()]:.0%}" if reached.any() else "never"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print_hardware()
    print_header(
        "task", "picks", *(f"round {n}" for n in range(ROUNDS + 1)), "labels to match random"
    )
    for name in options.tasks:
        runs = [dict(curves(name, seed)) for seed in range(options.seeds)]
        goal = np.mean([run["random"][-1] for run in runs])
        for strategy in runs[0]:
            errors = np.array([run[strategy] for run in runs])
            earlier = (f"{mean:.1f}" for mean in errors.mean(0)[:-1])
            print_row(
                name, strategy, *earlier, spread(errors[:, -1]), share_needed(errors.mean(0), goal)
            )
