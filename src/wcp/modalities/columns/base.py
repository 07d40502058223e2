"""The base of every kind of column."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import pandas as pd

from wcp.data.images.bit_depth import Levels
from wcp.data.images.decoding import Decoding
from wcp.encoders.hub import EncoderName
from wcp.modalities.columns.profile import ColumnProfile


class FitContext(NamedTuple):
    """What a column may need to know beyond its own cells.

    Parameters
    ----------
    decimal_mark : str or None
        The decimal mark that the whole table shows, if it shows one.
    levels : list of float or None
        The black and the white of the images, if they came as one array.
    char_ngrams : bool
        Whether the model takes character n-grams beside a text's embedding.
    """

    decimal_mark: str | None = None
    levels: Levels | None = None
    char_ngrams: bool = False


@dataclass
class Column(ABC):
    """One column of the user's table. Once it is fitted, no cell's meaning depends on another's.

    A new kind is a dataclass that is listed in `COLUMNS`, and a run stores its fields. It derives
    from one of three classes, by what its cells become: `NumericColumn` for numbers that are
    scaled, `CodedColumn` for a choice from a list, or `EmbeddedColumn` for an encoder's vector.

    Attributes
    ----------
    name : str
        The column's name in training.
    kind : str
        The class's key in `COLUMNS`, by which a stored run names it. Each class sets its own.
    encoder : EncoderName or None
        The pretrained encoder that reads it, if one does.
    """

    # This says whether, for a model of this one column, each row of an array is one cell.
    takes_array_rows: ClassVar[bool] = False
    # This says whether a report can draw a cell beside its worst-case perturbation.
    shows_perturbations: ClassVar[bool] = False

    name: str
    kind: str = field(init=False)
    encoder: EncoderName | None = None

    @classmethod
    @abstractmethod
    def recognises(cls, profile: ColumnProfile) -> bool:
        """Tell whether a column is of this kind, given that no kind asked before took it."""

    @classmethod
    def is_constant(cls, profile: ColumnProfile) -> bool:
        """Tell whether a column of this kind is the same in every row."""
        return profile.is_constant

    @classmethod
    def is_identifier(cls, profile: ColumnProfile) -> bool:
        """Tell whether a column of this kind only names or counts its rows."""
        return False

    @abstractmethod
    def fit(self, cells: pd.Series, context: FitContext) -> None:
        """Set the fields from the `cells` of the training table."""

    @property
    def fingerprinter(self) -> Callable[[Any], bytes] | None:
        """A function from a cell to bytes that stand for it, or None if pandas can hash it."""
        return None

    @property
    def decoding(self) -> Decoding:
        """How any images in it become bytes."""
        return Decoding()

    def to_json(self) -> dict[str, Any]:
        """Give the fields that a run stores."""
        return asdict(self)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Rebuild a column from `to_json`."""
        arguments = {key: value for key, value in fields.items() if key != "kind"}
        if arguments.get("encoder"):
            arguments["encoder"] = EncoderName(**arguments["encoder"])
        return cls(**arguments)
