"""What each part of the estimator's default is worth. Scored on training rows held aside."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
from common import hide, print_hardware, print_header, print_row, spread
from tasks import LABELS, load

from wcp import Relative, WCPClassifier

TASKS = ("mnist", "pendigits", "letter", "dry_bean")
SEEDS, POOL, VALIDATION, STEPS = range(3), 10_000, 2000, 500
NO_GRAPH = "without the graph's guesses"
VARIANTS = {
    "the default": {},
    "with weight perturbations, 0.3%": {"weight_epsilon": Relative(0.003)},
    "with DropConnect, σ = 0.02": {"drop_ratio": 0.02},
    "without input perturbations": {"epsilon": 0},
    "without entropy and balance": {"entropy": 0, "balance": 0},
    NO_GRAPH: {},
    "steered, as `WCPLoss()` is": dict.fromkeys(("epsilon", "entropy", "balance")) | {"ramp": 0},
}


def error(name, seed, settings):
    X, y = (np.asarray(part) for part in load(name)[:2])
    aside, pool = np.split(
        np.random.default_rng(0).permutation(len(y))[: VALIDATION + POOL], [VALIDATION]
    )
    model = WCPClassifier(settings=settings, steps=STEPS, safeguard=False, random_state=seed)
    model.fit(X[pool].astype(float), hide(y[pool], LABELS[name], seed, equally=False))
    return 100 * (1 - model.score(X[aside].astype(float), y[aside]))


if __name__ == "__main__":
    print_hardware()
    print_header("validation error, %", *TASKS)
    for title, settings in VARIANTS.items():
        no_graph = mock.patch("wcp.learners.selection.node_limit", return_value=0)
        with no_graph if title == NO_GRAPH else nullcontext():
            print_row(
                title, *(spread(error(name, seed, settings) for seed in SEEDS) for name in TASKS)
            )
