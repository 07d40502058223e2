"""Fit and predict on ever longer tables of 100 columns, each in a process of its own."""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from common import hide, print_hardware, print_header, print_row, synthetic_table, timed

from wcp import WCPClassifier


def measure(rows):
    X, y = synthetic_table(rows, 100)
    model, fit = timed(lambda: WCPClassifier(random_state=0).fit(X, hide(y, 100, 0)))
    guesses, predict = timed(lambda: model.predict(X))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return (
        f"{rows:,}",
        f"{fit:.1f}",
        f"{predict:.1f}",
        f"{peak:.2f}",
        f"{(guesses != y).mean():.1%}",
    )


if __name__ == "__main__":
    print_hardware()
    print_header("rows", "fit, s", "predict, s", "peak GiB, with the float64 table", "error")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        for row in processes.map(measure, (10_000, 50_000, 100_000, 1_000_000)):
            print_row(*row)
