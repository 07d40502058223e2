"""Which kind of target a column of labels holds."""

from collections import Counter

import numpy as np
import pandas as pd

from wcp.common import InputError
from wcp.data.parsing.cells import as_text, present
from wcp.data.parsing.labels import loose_key
from wcp.data.parsing.numbers import NumberFormat, holds_numbers, non_numbers
from wcp.data.parsing.tag_cells import separator_in, tag_lists

_FEW = 10  # so many values are classes even with one label each
_MOST_FRACTIONS = 20  # such as ratings in half stars


def kind_of(labels: pd.Series) -> str:
    """For the labels that are not blank. Where they could be of two kinds, it asks."""
    cells = as_text(labels).dropna()
    kinds = ["classes"]
    if len(known := present(cells).dropna()) and holds_numbers(known):
        kinds = _of_numbers(known.drop(non_numbers(known).index))
    elif len(cells):
        kinds = _of_words(cells.tolist())
    if len(kinds) > 1:
        examples = ", ".join(map(repr, cells.drop_duplicates()[:4]))
        options = " or ".join(f"--task {kind}" for kind in kinds)
        raise InputError(f"Labels such as {examples} can be meant in two ways. Pass {options}.")
    return kinds[0]


def _of_numbers(cells: pd.Series) -> list[str]:
    values = np.unique(NumberFormat().read(cells))
    if cells.str.match(r"0\d").any():  # codes
        return ["classes"]
    recur, either = 2 * len(values) <= len(cells), ["number", "classes"]
    if (values != values.round()).any() or np.isinf(values).any():
        return (
            ["number"] if not recur else ["classes"] if len(values) <= _MOST_FRACTIONS else either
        )
    counted = values[0] in (-1, 0, 1) and np.ptp(values) < 1.1 * len(values)
    if recur or counted or (len(values) <= _FEW and abs(values).max() < 1000) or len(values) < 5:
        return ["classes"]
    sparse = np.ptp(values) >= 3 * len(values) and len(values) >= 0.7 * len(cells)
    return ["number"] if sparse and len(values) > _FEW else either


def _of_words(cells: list[str]) -> list[str]:
    """Tags also come alone or in other company; the parts of a class's name seldom do."""
    separator = separator_in(cells)
    lists = tag_lists(set(cells), None, separator)
    sets = {frozenset(map(loose_key, tags or ())) for tags in lists}
    if not (several := [tags for tags in sets if len(tags) > 1]):
        return ["classes"]
    company = Counter(tag for tags in sets for tag in tags)
    free = np.mean([all(company[tag] > 1 for tag in tags) for tags in several])
    alone = any(frozenset([tag]) in sets for tags in several for tag in tags)
    if free >= 0.5 and (alone or separator != ","):
        return ["tags"]
    return ["tags", "classes"] if free > 0 and (alone or separator != ",") else ["classes"]
