"""The base of the columns whose cells become a choice from a list."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from wcp.modalities.columns.base import Column


@dataclass
class CodedColumn(Column):
    """A column in which each cell is one of some categories, and each category gets a flag.

    Attributes
    ----------
    rule : str
        How a cell becomes its code, for whoever fills the input of an exported model.
    categories : list of str
        The categories that `fit` found.
    """

    rule: ClassVar[str]

    categories: list[str] = field(default_factory=list)

    @abstractmethod
    def codes(self, cells: pd.Series) -> np.ndarray:
        """Give each cell's index in `categories`, or −1 for one that training never saw."""
