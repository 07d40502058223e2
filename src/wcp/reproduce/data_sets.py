"""The papers' image sets, from the Hugging Face Hub or a folder of the same layout."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wcp.common.errors import InputError
from wcp.io.images import common_shape, decode_all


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
            raise InputError(
                f"Cannot download {repository}: {error}. Pass a local copy with --data."
            ) from error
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
