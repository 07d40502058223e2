"""The base of every modality."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wcp.common import InputError, log
from wcp.data.examples import LONE_COLUMN, Examples, as_table, is_named, select_columns
from wcp.modalities import defaults
from wcp.modalities.augment import noisy_rows
from wcp.modalities.blocks import FeatureBlocks, NameEmbeddings
from wcp.modalities.columns import Column
from wcp.modalities.columns.detection import column_kinds
from wcp.modalities.columns.registry import column_from_json
from wcp.modalities.port import Port
from wcp.modalities.request import Request
from wcp.nn.designs import NetworkDesign, NetworkNeeds
from wcp.training.batches import View
from wcp.training.recipe import Recipe


class Inputs(NamedTuple):
    """The stored input of every row, and a warning for each row that could not be read."""

    values: Tensor
    failures: dict[int, str]


@dataclass
class Modality:
    """A way from the user's examples to a model's inputs. Once fitted, it reads each row alone.

    A subclass writes `fit`, `read` and `ports`. The other methods suit vectors.

    Attributes
    ----------
    kind : str
        Its key in `MODALITIES`, by which a stored run names it.
    names : list of str
        The names of all the training table's columns, or their indices as text.
    named : bool
        Whether the user named the columns.
    columns : list of Column
        The columns that it uses.
    shape : list of int
        The shape of one stored image or array.
    levels : list of float or None
        The black and the white, if the examples were an array of deep images.
    """

    kind: ClassVar[str]

    names: list[str] = field(default_factory=list)
    named: bool = False
    columns: list[Column] = field(default_factory=list)
    shape: list[int] = field(default_factory=list)
    levels: list[float] | None = None

    # Fitting and storing

    @classmethod
    def fit(cls, request: Request) -> Self | None:
        """Fit it to the request's examples, or give None if they are for another modality."""
        raise NotImplementedError

    @classmethod
    def from_columns(
        cls, request: Request, columns: list[Column], shape: Sequence[int] = ()
    ) -> Self:
        """Make the modality that uses these fitted `columns` of the request's table."""
        return cls(
            names=list(request.table.columns),
            named=is_named(request.examples),
            columns=columns,
            shape=list(shape),
            levels=request.levels,
        )

    def to_json(self) -> dict[str, Any]:
        """Give its kind and the fields that a run stores."""
        columns = [column.to_json() for column in self.columns]
        return {"kind": self.kind, **asdict(self), "columns": columns}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Rebuild a modality from `to_json`, with or without its kind."""
        arguments = {key: value for key, value in fields.items() if key != "kind"}
        arguments["columns"] = [column_from_json(column) for column in fields["columns"]]
        return cls(**arguments)

    # Reading examples

    def table(self, examples: Examples) -> pd.DataFrame:
        """Give the examples' columns under the names that they had in training."""
        used = [column.name for column in self.columns]
        given = list(getattr(examples, "columns", ()))
        if self.named and given == self.names == used:
            return cast(pd.DataFrame, examples).reset_index(drop=True)
        table = as_table(examples, self.levels)
        rows_are_cells = len(self.names) == 1 and self.columns[0].takes_array_rows
        if rows_are_cells and isinstance(examples, np.ndarray):
            return pd.DataFrame({used[0]: list(examples)})
        if used == [LONE_COLUMN] and table.shape[1] > 1:
            # It was trained on a plain list or a folder, so only the kind says which is meant.
            kinds = column_kinds(table, ignore=(), named=True)
            table = table[[name for name in kinds if kinds[name] is type(self.columns[0])]]
        if table.shape[1] == len(used) == 1 and LONE_COLUMN in (table.columns[0], used[0]):
            return table.set_axis(used, axis=1)
        if self.named and given and isinstance(given[0], str):
            return select_columns(table, used)
        if table.shape[1] != len(self.names):
            raise InputError(
                f"X has {table.shape[1]} features, "
                f"but wcp is expecting {len(self.names)} features as input."
            )
        return table.set_axis(self.names, axis=1)

    def read(self, table: pd.DataFrame, device: torch.device) -> Inputs:
        """Turn a table into stored inputs. They stay on the CPU, whichever `device` works."""
        raise NotImplementedError

    def encode(self, examples: Examples, device: torch.device) -> tuple[Tensor, np.ndarray]:
        """Give the stored inputs of the rows that can be read, and those rows' indices."""
        table = self.table(examples)
        inputs, failures = self.read(table, device)
        rows = np.arange(len(table))
        if not failures:
            return inputs, rows
        for message in failures.values():
            log.warning(message)
        rows = np.delete(rows, list(failures))
        return inputs[torch.from_numpy(rows)], rows

    def fingerprints(self, examples: Examples) -> np.ndarray:
        """Hash each row's cells in the columns that are used."""
        table = self.table(examples)[[column.name for column in self.columns]]
        for column in self.columns:
            if column.fingerprinter:
                table[column.name] = table[column.name].map(
                    column.fingerprinter, na_action="ignore"
                )
        return pd.util.hash_pandas_object(table, index=False).to_numpy()

    def ports(self) -> Iterator[Port]:
        """Describe the inputs of an exported model."""
        raise NotImplementedError

    # Training

    def view(self, flip: bool = False) -> View:
        """Give the function from stored inputs to a model's, plain or augmented."""
        return noisy_rows

    def network(self, needs: NetworkNeeds) -> NetworkDesign | None:
        """Give the design of its one network, or None for a committee on vectors."""
        return None

    def recipe(self, rows: int, on_gpu: bool, own_model: bool) -> Recipe:
        """Say how to train one network on this many `rows`."""
        return defaults.scaled(defaults.OWN_MODEL, rows)

    @property
    def max_unlabeled_rows(self) -> int | None:
        """How many unlabeled rows a fit reads, or None for all."""
        encoders = [column.encoder for column in self.columns if column.encoder]
        return min((defaults.MOST_ENCODED[encoder.kind] for encoder in encoders), default=None)

    # What the inputs mean

    def name_embeddings(
        self, descriptions: list[str], device: torch.device
    ) -> NameEmbeddings | None:
        """Encode the outputs' `descriptions` as its rows are, if the two can be compared."""
        return None

    def points(self, inputs: Tensor) -> Tensor:
        """Give rough coordinates in which near means alike, before anything has been learnt."""
        return inputs.flatten(1).float()

    def features_by_column(self, width: int) -> dict[str, list[int]]:
        """Give the indices of each column's own features among the `width` of an input."""
        return {}

    def blocks(self, width: int) -> FeatureBlocks:
        """Divide the `width` features of an input into their blocks."""
        return FeatureBlocks(
            plain=slice(0, 0), embeddings=slice(0, width), char_ngrams=slice(width, width)
        )

    @property
    def quantities(self) -> int:
        """How many numbers and categorical columns a row has."""
        return 0
