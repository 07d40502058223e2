"""The papers' image sets, from the Hugging Face Hub or a folder of its layout, and whitening."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wcp.common import InputError
from wcp.data.images.decoding import common_shape, decode_all

# This suits pixels between 0 and 1. It only guards the directions that have no variance.
_ZCA_RIDGE = 1e-5
# So many images are converted to floats at once, which bounds the memory.
_CHUNK_ROWS = 4096


class ImageSet(NamedTuple):
    """Images as bytes of shape (images, height, width, channels), and classes counted from 0."""

    train_images: Tensor
    train_labels: Tensor
    test_images: Tensor
    test_labels: Tensor


def _load_shards(repository: str, subset: str, folder: Path | None) -> ImageSet:
    """Read the Parquet shards in `folder`, or download them if there is none."""
    if folder is None:
        folder = _download(repository, subset)
    if (folder / subset).is_dir():
        folder = folder / subset
    train_images, train_labels = _read_split(folder, "train")
    test_images, test_labels = _read_split(folder, "test")
    return ImageSet(train_images, train_labels, test_images, test_labels)


def _download(repository: str, subset: str) -> Path:
    from huggingface_hub import snapshot_download

    patterns = [f"{subset}/train-*.parquet", f"{subset}/test-*.parquet"]
    try:
        return Path(snapshot_download(repository, repo_type="dataset", allow_patterns=patterns))
    except Exception as error:  # The Hub's client has no common base class for its failures.
        raise InputError(f"Cannot download {repository}: {error}. Pass --data.") from error


def _read_split(folder: Path, split: str) -> tuple[Tensor, Tensor]:
    shards = sorted(folder.glob(f"{split}-*.parquet"))
    if not shards:
        raise InputError(f"{folder} holds no {split}-*.parquet shards.")
    table = pd.concat([pd.read_parquet(shard) for shard in shards], ignore_index=True)
    column = next((name for name in ("img", "image") if name in table), None)
    if column is None or "label" not in table:
        raise InputError(f"The shards in {folder} need the columns `label` and `image` or `img`.")
    images, unreadable = decode_all(table[column], common_shape(table[column]))
    if unreadable:
        raise InputError(f"{len(unreadable)} of the {split} images in {folder} cannot be read.")
    return torch.from_numpy(images), torch.tensor(table["label"].to_numpy(np.int64))


DATA_SETS: dict[str, Callable[[Path | None], ImageSet]] = {
    "cifar10": partial(_load_shards, "uoft-cs/cifar10", "plain_text"),
    "svhn": partial(_load_shards, "ufldl-stanford/svhn", "cropped_digits"),
    "mnist": partial(_load_shards, "ylecun/mnist", "mnist"),
}


def fit_zca(images: Tensor) -> Callable[[Tensor], Tensor]:
    """Fit ZCA whitening to byte images, and give the function that applies it to a batch.

    Of all maps that decorrelate the pixels to unit variance, it changes the images least.
    """
    rows = images.flatten(1)
    features = rows.shape[1]
    mean = sum(chunk.float().sum(dim=0) for chunk in rows.split(_CHUNK_ROWS)) / len(rows)
    covariance = torch.zeros(features, features, dtype=torch.float64)
    for chunk in rows.split(_CHUNK_ROWS):
        centred = (chunk - mean) / 255
        covariance += (centred.T @ centred).double() / len(rows)
    variances, directions = torch.linalg.eigh(covariance)
    deviations = (variances.clamp_min(0) + _ZCA_RIDGE).sqrt()
    matrix = ((directions / deviations) @ directions.T / 255).float()

    def whiten(batch: Tensor) -> Tensor:
        return ((batch.flatten(1) - mean) @ matrix).view(batch.shape)

    return whiten
