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

_RIDGE = 1e-5  # for pixels between 0 and 1; it only guards directions with no variance


class ImageSet(NamedTuple):
    """Images as bytes, [image, row, column, channel], with classes counted from 0."""

    train_images: Tensor
    train_labels: Tensor
    test_images: Tensor
    test_labels: Tensor


def _from_hub(repository: str, subset: str, folder: Path | None) -> ImageSet:
    if folder is None:
        from huggingface_hub import snapshot_download

        wanted = [f"{subset}/train-*.parquet", f"{subset}/test-*.parquet"]
        try:
            folder = Path(snapshot_download(repository, repo_type="dataset", allow_patterns=wanted))
        except Exception as error:  # the Hub's client has no common base for its failures
            raise InputError(f"Cannot download {repository}: {error}. Pass --data.") from error
    if (folder / subset).is_dir():
        folder = folder / subset
    return ImageSet(*_read_split(folder, "train"), *_read_split(folder, "test"))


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
    "cifar10": partial(_from_hub, "uoft-cs/cifar10", "plain_text"),
    "svhn": partial(_from_hub, "ufldl-stanford/svhn", "cropped_digits"),
    "mnist": partial(_from_hub, "ylecun/mnist", "mnist"),
}


def fit_zca(images: Tensor) -> Callable[[Tensor], Tensor]:
    """The map that decorrelates these byte images to unit variance, turning them least."""
    rows = images.flatten(1)
    centre = sum(part.float().sum(0) for part in rows.split(4096)) / len(rows)
    covariance = torch.zeros(rows.shape[1], rows.shape[1], dtype=torch.float64)
    for part in rows.split(4096):
        centred = (part - centre) / 255
        covariance += (centred.T @ centred).double() / len(rows)
    variances, directions = torch.linalg.eigh(covariance)
    matrix = ((directions / (variances.clamp_min(0) + _RIDGE).sqrt()) @ directions.T / 255).float()
    return lambda batch: ((batch.flatten(1) - centre) @ matrix).view(batch.shape)
