"""Arrays of numbers, which the user's own network takes as they are."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wcp.common import InputError
from wcp.data.examples import Examples
from wcp.modalities.base import Modality
from wcp.modalities.port import Port
from wcp.modalities.request import Request


class Arrays(Modality):
    """An array of any shape, with no columns and no scaling."""

    kind = "arrays"

    @classmethod
    def fit(cls, request: Request) -> Self | None:
        array = request.examples
        if not request.own_model or isinstance(array, pd.DataFrame):
            return None
        holds_images = array.ndim > 2 and array.dtype == np.uint8
        holds_numbers = array.dtype.kind in "fiu"
        if holds_images or not holds_numbers:
            return None
        return cls(shape=list(array.shape[1:]))

    def table(self, examples: Examples) -> pd.DataFrame:
        return pd.DataFrame(index=range(len(examples)))

    def encode(self, examples: Examples, device: torch.device) -> tuple[Tensor, np.ndarray]:
        values = torch.tensor(np.asarray(examples, dtype=np.float32))
        if list(values.shape[1:]) != self.shape or not values.isfinite().all():
            raise InputError(f"Your model takes finite inputs of shape {tuple(self.shape)}.")
        return values, np.arange(len(values))

    def fingerprints(self, examples: Examples) -> np.ndarray:
        flat = pd.DataFrame(np.reshape(examples, (len(examples), -1)))
        return pd.util.hash_pandas_object(flat, index=False).to_numpy()

    def ports(self) -> Iterator[Port]:
        yield Port(name="inputs", example=torch.zeros(2, *self.shape), facts={})
