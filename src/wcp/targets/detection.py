"""Which kind of target a column of labels holds."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from wcp.common import InputError, log
from wcp.data.parsing.cells import as_text, clean_text
from wcp.data.parsing.labels import check_unlabeled_marks, loose_key
from wcp.data.parsing.numbers import NumberFormat, holds_numbers, non_numbers
from wcp.data.parsing.tag_cells import separator_in, tag_lists

# Fewer whole numbers than this are classes, whatever their size.
_FEWEST_NUMBERS = 5
# So many small whole numbers are classes, even with one label each.
_FEW_VALUES = 10
# A whole number is small below this.
_SMALL = 1000
# So many recurring fractions are classes, such as ratings in half stars.
_MOST_FRACTIONS = 20

_IN_WORDS = {"number": "a number", "tags": "tags"}


def choose_kind(labels: pd.Series, listed: Collection[str], in_folders: bool) -> str:
    """Choose the kind of target for a user who named none, and say so unless it is classes.

    Parameters
    ----------
    labels : pandas.Series
        The labels that are not blank.
    listed : collection of str
        The names that the user gave beforehand.
    in_folders : bool
        Whether the labels are the names of folders.
    """
    if in_folders or (listed and labels.astype(str).isin(listed).all()):
        return "classes"
    kind = kind_of(labels)
    if kind == "classes" or (listed and kind == "number"):
        return "classes"
    log.info(f"Taking {labels.name!r} as {_IN_WORDS[kind]}. `--task classes` says otherwise.")
    return kind


def check_usual_marks(labels: pd.Series, kind: str | None) -> None:
    """Speak up if a value such as "?" could become a class. `kind` is None if still unknown."""
    if kind in (None, "classes"):
        check_unlabeled_marks(labels)


def kind_of(labels: pd.Series) -> str:
    """Tell the kind of labels that are not blank. Raise `InputError` if two kinds would fit."""
    cells = as_text(labels).dropna()
    values = clean_text(cells).dropna()
    if len(values) and holds_numbers(values):
        kinds = _kinds_of_numbers(values.drop(non_numbers(values).index))
    elif len(cells):
        kinds = _kinds_of_words(cells.tolist())
    else:
        kinds = ["classes"]
    if len(kinds) > 1:
        examples = ", ".join(map(repr, cells.drop_duplicates()[:4]))
        options = " or ".join(f"--task {kind}" for kind in kinds)
        raise InputError(f"Labels such as {examples} can be meant in two ways. Pass {options}.")
    return kinds[0]


def _kinds_of_numbers(cells: pd.Series) -> list[str]:
    distinct = np.unique(NumberFormat().read(cells))
    # Only codes have leading zeros.
    if cells.str.match(r"0\d").any():
        return ["classes"]
    recurring = 2 * len(distinct) <= len(cells)

    if (distinct != distinct.round()).any() or np.isinf(distinct).any():
        if not recurring:
            return ["number"]
        return ["classes"] if len(distinct) <= _MOST_FRACTIONS else ["number", "classes"]

    span = np.ptp(distinct)
    consecutive = distinct[0] in (-1, 0, 1) and span < 1.1 * len(distinct)
    few_and_small = len(distinct) <= _FEW_VALUES and abs(distinct).max() < _SMALL
    if recurring or consecutive or few_and_small or len(distinct) < _FEWEST_NUMBERS:
        return ["classes"]
    spread_out = span >= 3 * len(distinct)
    mostly_distinct = len(distinct) >= 0.7 * len(cells)
    if spread_out and mostly_distinct and len(distinct) > _FEW_VALUES:
        return ["number"]
    return ["number", "classes"]


def _kinds_of_words(cells: list[str]) -> list[str]:
    """Tell tags from classes. Tags also come alone or recombined; parts of a name seldom do."""
    separator = separator_in(cells)
    lists = tag_lists(set(cells), None, separator)
    tag_sets = {frozenset(map(loose_key, tags or ())) for tags in lists}
    combinations = [tags for tags in tag_sets if len(tags) > 1]
    if not combinations:
        return ["classes"]
    # Commas are common within the name of a class.
    occurs_alone = any(frozenset([tag]) in tag_sets for tags in combinations for tag in tags)
    if separator == "," and not occurs_alone:
        return ["classes"]

    sets_with = Counter(tag for tags in tag_sets for tag in tags)
    recombined_share = np.mean([all(sets_with[tag] > 1 for tag in tags) for tags in combinations])
    if recombined_share >= 0.5:
        return ["tags"]
    return ["tags", "classes"] if recombined_share > 0 else ["classes"]
