"""The examples to fit a modality to, with what the user asked for."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from wcp.common import InputError, limits, log
from wcp.data.examples import Examples, as_table, is_named
from wcp.data.images.decoding import Decoding
from wcp.encoders.hub import EncoderName
from wcp.modalities import defaults
from wcp.modalities.columns import Column, EmbeddedColumn, FitContext
from wcp.modalities.columns.detection import column_kinds

# As the name of an encoder, this asks for none.
FROM_SCRATCH = "none"


@dataclass
class Request:
    """The examples to fit a modality to, with what the user asked for.

    Parameters
    ----------
    examples : pandas.DataFrame or numpy.ndarray
        The rows, as `as_examples` gives them.
    ignore : collection of str, default=()
        The columns to leave out.
    encoder : str, optional
        A pretrained encoder, or "none" to learn images from scratch.
    finetune : bool, default=False
        Whether the encoder is trained too.
    own_model : bool, default=False
        Whether the user brings a network.
    frozen : bool, default=False
        Whether even small images go through an encoder.
    """

    examples: Examples
    ignore: Collection[str] = ()
    encoder: str | None = None
    finetune: bool = False
    own_model: bool = False
    frozen: bool = False

    @cached_property
    def levels(self) -> list[float] | None:
        """The black and the white, if the examples are an array of deep images."""
        return Decoding.fit(self.examples).levels if self.examples.ndim > 2 else None

    @cached_property
    def table(self) -> pd.DataFrame:
        """The examples as a table."""
        return as_table(self.examples, self.levels)

    @cached_property
    def kinds(self) -> dict[str, type[Column]]:
        """The class of each column that is worth learning from, by the column's name."""
        limits.refuse_beyond(limits.COLUMNS, self.table.shape[1], "columns")
        ignore = [str(name) for name in self.ignore]
        return column_kinds(self.table, ignore, named=is_named(self.examples))

    @cached_property
    def encoders(self) -> dict[type[Column], EncoderName]:
        """The encoder for each class of column that needs one."""
        kinds = [
            kind for kind in dict.fromkeys(self.kinds.values()) if issubclass(kind, EmbeddedColumn)
        ]
        chosen = self._chosen_encoder(needed={kind.encoder_kind for kind in kinds})
        encoders: dict[type[Column], EncoderName] = {}
        for kind in kinds:
            if chosen and chosen.kind == kind.encoder_kind:
                encoders[kind] = chosen
            else:
                encoders[kind] = self._default_encoder(kind)
        return encoders

    def _chosen_encoder(self, needed: set[str]) -> EncoderName | None:
        """Find the encoder that the user named, and check that it is of a `needed` kind."""
        if self.encoder == FROM_SCRATCH and needed:
            raise InputError("Text needs a pretrained encoder; only images can do without.")
        if not self.encoder or self.encoder == FROM_SCRATCH:
            return None
        name = EncoderName.resolve(str(self.encoder))
        if name.kind not in needed:
            raise InputError(f"{self.encoder} encodes {name.kind}s, and the data has none.")
        return name

    def _default_encoder(self, kind: type[EmbeddedColumn]) -> EncoderName:
        default = EncoderName.resolve(defaults.ENCODERS[kind.encoder_kind])
        columns = (self.table[name] for name in self.kinds if self.kinds[name] is kind)
        encoder = kind.choose_encoder(default, columns)
        log.info(f"Reading {encoder.kind}s with {encoder.name}.")
        return encoder

    def first_column(self, base: type[Column]) -> str | None:
        """Name the first column whose class derives from `base`, if there is one."""
        return next((name for name, kind in self.kinds.items() if issubclass(kind, base)), None)

    def fit_column(self, name: str, encoder: EncoderName | None, context: FitContext) -> Column:
        """Fit the column of this name."""
        column = self.kinds[name](name, encoder=encoder)
        column.fit(self.table[name], context)
        return column

    def fit_only_column(self, name: str, encoder: EncoderName | None = None) -> Column:
        """Fit the one column that a network learns from, and warn that any others are not used."""
        others = [other for other in self.kinds if other != name]
        if others:
            log.warning(f"Learning from {name!r} alone; set aside {others}.")
        return self.fit_column(name, encoder, FitContext(levels=self.levels))
