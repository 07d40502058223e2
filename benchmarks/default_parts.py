"""What each part of the estimator's default is worth. It is scored on training rows held aside."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
from common import hide, print_hardware, print_header, print_row, spread
from tasks import LABELS, load

from wcp import Relative, WCPClassifier

TASKS = ("mnist", "pendigits", "letter", "dry_bean")
SEEDS = range(3)
POOL_ROWS = 10_000
VALIDATION_ROWS = 2000
STEPS = 500
NO_GRAPH = "without the graph's guesses"
VARIANTS = {
    "the default": {},
    "with weight perturbations, 0.3%": {"weight_epsilon": Relative(0.003)},
    "with DropConnect, σ = 0.02": {"drop_ratio": 0.02},
    "without input perturbations": {"epsilon": 0},
    "without entropy and balance": {"entropy": 0, "balance": 0},
    NO_GRAPH: {},
    "steered, as `WCPLoss()` is": {"epsilon": None, "entropy": None, "balance": None, "ramp": 0},
}


def validation_error(task, seed, settings):
    """Fit the network alone with these settings, and give its error in percent."""
    X, y = (np.asarray(part) for part in load(task)[:2])
    X = X.astype(float)
    order = np.random.default_rng(0).permutation(len(y))
    validation = order[:VALIDATION_ROWS]
    pool = order[VALIDATION_ROWS : VALIDATION_ROWS + POOL_ROWS]
    model = WCPClassifier(settings=settings, steps=STEPS, safeguard=False, random_state=seed)
    model.fit(X[pool], hide(y[pool], LABELS[task], seed, equally=False))
    return 100 * (1 - model.score(X[validation], y[validation]))


def main():
    """Print one row of errors for each variant."""
    print_hardware()
    print_header("validation error, %", *TASKS)
    for title, settings in VARIANTS.items():
        no_graph = mock.patch("wcp.learners.selection.node_limit", return_value=0)
        with no_graph if title == NO_GRAPH else nullcontext():
            cells = [
                spread(validation_error(task, seed, settings) for seed in SEEDS) for task in TASKS
            ]
        print_row(title, *cells)


if __name__ == "__main__":
    main()
