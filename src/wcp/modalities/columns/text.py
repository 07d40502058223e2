"""Columns of free text."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from wcp.common import log
from wcp.data.parsing.cells import as_text, sample
from wcp.encoders.hub import EncoderName
from wcp.modalities.columns.base import FitContext
from wcp.modalities.columns.embedded import EmbeddedColumn, EncoderBatch, PortDescription
from wcp.modalities.columns.languages import are_english
from wcp.modalities.columns.profile import ColumnProfile

if TYPE_CHECKING:
    from wcp.encoders.text import TextEncoder

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_LANGUAGE_SAMPLE_SIZE = 500
# A sentence has at least this many spaces on average, and a title this many.
_SPACES_IN_SENTENCE = 2
_SPACES_IN_TITLE = 0.5
# Chinese and Japanese are written without spaces.
_UNSPACED_SCRIPT = "[\u3000-\u9fff]"
# With more different cells than this, a column is too varied for categories.
_MANY_DISTINCT = 100
_TOKENS_PER_BATCH = 1024
# This many texts at a time are tokenised and grouped by their length.
_TEXTS_PER_CHUNK = 16_384
# A padded length has this many significant bits, so padding adds less than an eighth.
_LENGTH_BITS = 4


@dataclass
class TextColumn(EmbeddedColumn):
    """A column of texts.

    Attributes
    ----------
    spelled : bool
        Whether its character n-grams are features too.
    """

    kind = "text"
    encoder_kind = "text"

    spelled: bool = False

    @classmethod
    def recognises(cls, profile: ColumnProfile) -> bool:
        texts = profile.texts
        has_sentences = (
            _mean_spaces(texts) >= _SPACES_IN_SENTENCE
            or texts.str.contains(_UNSPACED_SCRIPT).mean() > 0.5
        )
        is_varied = texts.nunique() > min(_MANY_DISTINCT, len(texts) / 2)
        if profile.is_alone:
            return has_sentences or is_varied
        return has_sentences and is_varied

    @classmethod
    def holds_titles(cls, cells: pd.Series) -> bool:
        """Tell whether `cells` that look like identifiers could also be read as short texts."""
        return _mean_spaces(cells) >= _SPACES_IN_TITLE

    @classmethod
    def choose_encoder(cls, default: EncoderName, columns: Iterable[pd.Series]) -> EncoderName:
        vocabulary = set((default.folder / "vocab.txt").read_text("utf-8").split())
        for cells in columns:
            if not are_english(_texts_of(sample(cells, _LANGUAGE_SAMPLE_SIZE)), vocabulary):
                log.info("Many of the texts are not in English.")
                return EncoderName.resolve(MULTILINGUAL_ENCODER)
        return default

    def fit(self, cells: pd.Series, context: FitContext) -> None:
        self.spelled = context.char_ngrams

    @property
    def has_char_ngrams(self) -> bool:
        return self.spelled

    def items(self, cells: pd.Series) -> list[str]:
        return _texts_of(cells)

    def content(self, item: str) -> bytes:
        return item.encode()

    @property
    def cache_settings(self) -> object:
        return self.spelled

    def batches(
        self, items: list[str], encoder: "TextEncoder", size_factor: int
    ) -> Iterator[EncoderBatch]:
        """Pad each text by its own length alone, so its rounding does not depend on its batch."""
        for first in range(0, len(items), _TEXTS_PER_CHUNK):
            token_lists = encoder.token_lists(items[first : first + _TEXTS_PER_CHUNK])
            for width, rows in _group_by_padded_length(token_lists).items():
                batch_size = max(1, _TOKENS_PER_BATCH * size_factor // width)
                for start in range(0, len(rows), batch_size):
                    batch_rows = rows[start : start + batch_size]
                    tokens = encoder.pad([token_lists[row] for row in batch_rows], width)
                    indices = [first + row for row in batch_rows]
                    yield EncoderBatch(indices, tokens.long().numpy(), failures={})

    def describe_port(self, encoder: "TextEncoder") -> PortDescription:
        return self.describe_tokens(encoder, encoder.max_tokens)

    def describe_tokens(self, encoder: "TextEncoder", max_tokens: int) -> PortDescription:
        """Describe an input of up to `max_tokens` tokens a text."""
        # The example is longer than two windows, or the exporter would take their number for fixed.
        example = encoder.tokenize(["An example. " * encoder.window, "Another."])
        return PortDescription(
            name="tokens",
            example=example.long().numpy(),
            facts={"column": self.name, "shape": ["batch", f"up to {max_tokens}"]},
            tokenizer=encoder.portable_tokenizer(max_tokens),
        )


def _texts_of(cells: pd.Series) -> list[str]:
    return as_text(cells).fillna("").str.replace("\r\n", "\n").tolist()


def _mean_spaces(cells: pd.Series) -> float:
    return as_text(sample(cells)).str.count(r"\s+").mean()


def _group_by_padded_length(token_lists: list[list[int]]) -> dict[int, list[int]]:
    rows_by_length = defaultdict(list)
    for row, tokens in enumerate(token_lists):
        step = 2 ** max(0, len(tokens).bit_length() - _LENGTH_BITS)
        padded_length = max(1, math.ceil(len(tokens) / step) * step)
        rows_by_length[padded_length].append(row)
    return rows_by_length
