"""The base of the columns whose cells go through a pretrained encoder."""

import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from wcp.encoders.hub import EncoderName
from wcp.modalities.columns.base import Column


class EncoderBatch(NamedTuple):
    """Some items as an encoder's stored `inputs`, and why any of them could not be read.

    Both `indices` and the keys of `failures` count among all the items.
    """

    indices: Sequence[int]
    inputs: np.ndarray
    failures: Mapping[int, str]


class PortDescription(NamedTuple):
    """An input of an exported model, with two rows as an `example`. `Port` has the details."""

    name: str
    example: np.ndarray
    facts: dict[str, Any]
    tokenizer: str | None = None


@dataclass
class EmbeddedColumn(Column):
    """A column that an encoder reads. Its cells become *items*, such as texts, and then vectors.

    Attributes
    ----------
    encoder_kind : str
        The kind of encoder that it needs.
    caption_prefix : str or None
        What makes a class's name into a caption, for an encoder that reads those too. It is None
        if the name could itself be a cell.
    """

    encoder_kind: ClassVar[str]
    caption_prefix: ClassVar[str | None] = None

    @classmethod
    def choose_encoder(cls, default: EncoderName, columns: Iterable[pd.Series]) -> EncoderName:
        """Choose one encoder for all `columns` of this kind, where the user named none."""
        return default

    @property
    def encoder_name(self) -> EncoderName:
        """Its `encoder`, where it must have one."""
        assert self.encoder is not None
        return self.encoder

    @property
    def has_char_ngrams(self) -> bool:
        """Whether the character n-grams of its tokens are features too."""
        return False

    def items(self, cells: pd.Series) -> list[Any]:
        """Give what there is to encode in each cell."""
        return cells.tolist()

    def blank_item(self) -> Any:
        """Give an item that can surely be read. Only a kind that reports failures needs one."""
        raise NotImplementedError

    @abstractmethod
    def content(self, item: Any) -> bytes:
        """Give the bytes by which an item's vector is cached."""

    @property
    @abstractmethod
    def cache_settings(self) -> object:
        """Whatever else decides a vector, beside the item and the encoder. Its `repr` is used."""

    @abstractmethod
    def batches(self, items: list[Any], encoder: Any, size_factor: int) -> Iterator[EncoderBatch]:
        """Turn `items` into batches for `encoder`, `size_factor` times as large as suits a CPU."""

    @abstractmethod
    def describe_port(self, encoder: Any) -> PortDescription:
        """Describe its input to an exported model."""

    def describe_failures(self, cells: pd.Series, reasons: Mapping[int, str]) -> dict[int, str]:
        """Make a warning of each reason why a row could not be read."""
        messages = {}
        for row, reason in reasons.items():
            cell = cells.iloc[row]
            name = cell if isinstance(cell, str | os.PathLike) else f"in row {row + 1}"
            messages[row] = f"Skipped the {self.kind} {name}: {reason}."
        return messages
