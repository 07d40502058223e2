"""Each paper's method, in its own recipe cut down, must beat the labels alone and stay there.

It scores training images that are held aside, and exits with 1 if a method fails.
"""

from pathlib import Path

from common import DATA, print_hardware, print_header, print_row

from wcp.reproduce.protocol import Cell, Conditions
from wcp.reproduce.tables import TABLES
from wcp.training.memory import keep_freed_memory
from wcp.training.runtime import Runtime

SEED = 0
# In points. It is about twice the sampling error of a score on 10,000 images.
SLACK = 0.5
# Each is a table, its data, its labels, how it is cut down, and the rows that are checked.
RECIPES = [
    ("vat-mnist", "mnist", 100, {"width": 0.25, "steps": 3000, "bfloat16": True}, ["VAT", "WCP"]),
    ("small-cifar", "cifar10", 1000, {}, ["WCP, shared: + DropConnect"]),
]


def validation_errors(name, title, labels, conditions):
    """Score one run early in its unlabeled steps, and at their end."""
    table = TABLES[name]
    (row,) = (row for row in table.rows if row.title == title)
    cell = Cell(row, labels, table.setup(row.method, conditions.variant, labels), conditions)
    return [100 * error for error in cell.learning_curve(SEED, shares=(0.25, 1.0))]


if __name__ == "__main__":
    keep_freed_memory()
    print_hardware()
    print_header("recipe", "method", "labels only", "after a quarter", "at the end", "passes")
    failed = False
    for name, data, labels, cut, titles in RECIPES:
        conditions = Conditions(Path(), Runtime.pick(), seeds=1, folder=DATA / data, **cut)
        _, alone = validation_errors(name, "Labels only", labels, conditions)
        for title in titles:
            early, final = validation_errors(name, title, labels, conditions)
            passes = final < alone - SLACK and final < early + SLACK
            failed = failed or not passes
            print_row(name, title, f"{alone:.1f}", f"{early:.1f}", f"{final:.1f}", passes)
    raise SystemExit(failed)
