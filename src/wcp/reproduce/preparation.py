"""A data set as the runs see it: loaded once, split for validation, and scaled."""

import hashlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from wcp.common.plugins import look_up
from wcp.geometry import Projection
from wcp.reproduce.data_sets import DATA_SETS, ImageSet, fit_zca
from wcp.training.runtime import Runtime

_VALIDATION_SHARE = 0.2
# About so many rows of each tensor go into a data set's digest.
_DIGEST_ROWS = 500

_Transform = Callable[[Tensor], Tensor]


def data_digest(name: str, folder: Path | None) -> str:
    """Give a short hash of a data set's shapes and of a sample of its content."""
    data = _load(name, folder)
    digest = hashlib.sha256(repr([tensor.shape for tensor in data]).encode())
    for tensor in data:
        stride = max(1, len(tensor) // _DIGEST_ROWS)
        digest.update(tensor[::stride].contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]


@lru_cache(maxsize=2)
def scaled_data(name: str, folder: Path | None, scaling: str, validating: bool) -> ImageSet:
    """Load and scale a data set. When `validating`, a fifth of its training set is the test set."""
    data = _load(name, folder)
    if validating:
        data = _validation_split(data)
    scale = _SCALINGS[scaling](data.train_images)
    return data._replace(train_images=scale(data.train_images), test_images=scale(data.test_images))


@lru_cache(maxsize=1)
def _load(name: str, folder: Path | None) -> ImageSet:
    loader = look_up("data set", name, DATA_SETS)
    return ImageSet._make(loader(folder))  # A user's loader may give any four tensors.


def _validation_split(data: ImageSet) -> ImageSet:
    order = torch.randperm(len(data.train_labels), generator=torch.Generator().manual_seed(0))
    validation, training = order.tensor_split([round(_VALIDATION_SHARE * len(order))])
    return ImageSet(
        train_images=data.train_images[training],
        train_labels=data.train_labels[training],
        test_images=data.train_images[validation],
        test_labels=data.train_labels[validation],
    )


def _fit_projection(images: Tensor) -> _Transform:
    with Runtime.pick("cpu").seeded("projection"):
        projection = Projection.fit(images.flatten(1).float())
    return lambda batch: projection(batch.flatten(1).float())


def _centre(images: Tensor) -> _Transform:
    return lambda batch: batch / 255 - 0.5


def _keep_bytes(images: Tensor) -> _Transform:
    """Leave the images as they are, since their view scales bytes to between 0 and 1."""
    return lambda batch: batch


# Each takes the training images, and gives the transform for all images.
_SCALINGS: Mapping[str, Callable[[Tensor], _Transform]] = {
    "zca": fit_zca,
    "projected": _fit_projection,
    "centred": _centre,
    "unit": _keep_bytes,
}
