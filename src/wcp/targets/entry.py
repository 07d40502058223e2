"""How a person enters one label on the page, before any target has been fitted."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd

from wcp.common import InputError
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.numbers import NumberFormat, decimal_mark, non_numbers
from wcp.data.parsing.tag_cells import format_tags, separator_in, tag_lists
from wcp.targets.listing import as_listed

# This checks typed names, and gives each in the spelling that it already has, if it has one.
Respell = Callable[[Iterable[str]], list[str]]


class LabelEntry(ABC):
    """The syntax of labels as text.

    Parameters
    ----------
    X : DataFrame
        The rows that are labeled. Their spelling of numbers is taken to be the user's.
    y : Series
        The labels that the data already has, which show how it parts tags.
    """

    # The page offers "one" name to pick, "many" to tick, or a field for a "value".
    widget: ClassVar[str]

    def __init__(self, X: pd.DataFrame, y: pd.Series) -> None:
        self._separator = separator_in(y)
        self._number_format = NumberFormat(decimal_mark(X) or ".")

    @abstractmethod
    def parse(self, typed: str | list[str], respell: Respell) -> str:
        """Check what was entered, and give the label to store."""

    def check_listing(self, listing: Mapping[str, str], labels: Iterable[str]) -> None:
        """Raise `InputError` unless the names that the user listed suit the data's `labels`."""
        as_listed((name for label in labels for name in self.split(label)), listing)

    def split(self, label: str) -> list[str]:
        """Give the names of the classes or tags in a label."""
        return []

    def join(self, names: Sequence[str]) -> str:
        """Give the label that holds these names."""
        return names[0]

    def shown(self, decision: object) -> str | list[str]:
        """Give one of `Target.cells` as the page's widget takes it."""
        return format_cell(decision)


class ClassEntry(LabelEntry):
    """One name for a row."""

    widget = "one"

    def parse(self, typed: str | list[str], respell: Respell) -> str:
        """Take the name in its known spelling."""
        return respell([_single(typed)])[0]

    def split(self, label: str) -> list[str]:
        """Give the label itself."""
        return [label]


class TagsEntry(LabelEntry):
    """Any number of names for a row."""

    widget = "many"

    def parse(self, typed: str | list[str], respell: Respell) -> str:
        """Take each name once. None may hold the separator."""
        names = [typed] if isinstance(typed, str) else typed
        for name in map(str.strip, names):
            if self.split(name) != [name]:
                raise InputError(f"{name!r} cannot be a name.")
        return self.join(respell(names))

    def split(self, label: str) -> list[str]:
        """Cut the label at the separator that the data uses."""
        (tags,) = tag_lists([label], None, self._separator)
        return [format_cell(tag) for tag in tags or ()]

    def join(self, names: Sequence[str]) -> str:
        """Put the distinct names into one cell."""
        return format_tags(dict.fromkeys(names))

    def shown(self, decision: object) -> list[str]:
        """Give the names to tick."""
        return [] if decision is None else self.split(format_cell(decision))


class NumberEntry(LabelEntry):
    """A number, with the decimal mark that the data has."""

    widget = "value"

    def check_listing(self, listing: Mapping[str, str], labels: Iterable[str]) -> None:
        """Refuse any names."""
        if listing:
            raise InputError("A number has no classes. Leave out --classes.")

    def parse(self, typed: str | list[str], respell: Respell) -> str:
        """Read the number, and write it so that it can be read in only one way."""
        text = _single(typed)
        cell = pd.Series([text])
        value = np.nan if len(non_numbers(cell)) else self._number_format.read(cell)[0]
        if not np.isfinite(value):
            raise InputError(f"{text[:50]!r} is no number.")
        # Exactly three decimals might pass for thousands, so they get a fourth.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", format_cell(value))


def _single(typed: str | list[str]) -> str:
    if not isinstance(typed, str):
        raise InputError("A row has one label.")
    return typed
