"""Arrays of numbers, which the user's own network takes as they are."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd
import torch

from wcp.common import InputError
from wcp.data.examples import Examples
from wcp.modalities.base import Modality, Port, Request


class Arrays(Modality):
    kind = "arrays"

    @classmethod
    def fit(cls, request: Request) -> Self | None:
        array = request.examples
        if not request.own_model or isinstance(array, pd.DataFrame):
            return None
        images = array.ndim > 2 and array.dtype == np.uint8
        return None if images or array.dtype.kind not in "fiu" else cls(shape=list(array.shape[1:]))

    def table(self, examples: Examples) -> pd.DataFrame:
        return pd.DataFrame(index=range(len(examples)))

    def encode(self, examples: Examples, device: torch.device) -> tuple[torch.Tensor, np.ndarray]:
        values = torch.tensor(np.asarray(examples, dtype=np.float32))
        if list(values.shape[1:]) != self.shape or not values.isfinite().all():
            raise InputError(f"Your model takes finite inputs of shape {tuple(self.shape)}.")
        return values, np.arange(len(values))

    def fingerprints(self, examples: Examples) -> np.ndarray:
        flat = pd.DataFrame(np.reshape(examples, (len(examples), -1)))
        return pd.util.hash_pandas_object(flat, index=False).to_numpy()

    def ports(self) -> Iterator[Port]:
        yield Port("inputs", torch.zeros(2, *self.shape), {})
