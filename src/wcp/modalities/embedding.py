"""Texts and images through a pretrained encoder, each distinct one only once."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wcp.common import advance
from wcp.io import images
from wcp.io.cache import EmbeddingCache
from wcp.io.cells import as_text
from wcp.modalities.augment import ImageViews
from wcp.modalities.column import Column
from wcp.networks import ImageEncoder, TextEncoder, copy_on, load_encoder

_TOKENS_PER_BATCH = 1024
_IMAGES_PER_BATCH = 4
_ACCELERATOR_FACTOR = 16  # a CPU is fastest with batches that fit its cache

Failures = dict[int, str]  # why each unreadable row is so
_Batches = Iterator[tuple[Sequence[int], Tensor]]


def texts_of(column: pd.Series) -> list[str]:
    return as_text(column).fillna("").str.replace("\r\n", "\n").tolist()


def embed(cells: pd.Series, column: Column, device: torch.device) -> tuple[Tensor, Failures]:
    """One unit vector per row, and why any row could not be read; its vector is zero."""
    name, decoding = column.encoder, column.decoding
    assert name is not None
    items = texts_of(cells) if name.kind == "text" else cells.tolist()
    contents = (item.encode() if name.kind == "text" else images.digest(item) for item in items)
    maker = f"{name.revision}/{'' if name.kind == 'text' else decoding}".encode()
    keys = [hashlib.sha256(maker + content).digest() for content in contents]
    failures: dict[bytes, str] = {}
    with closing(EmbeddingCache()) as cache:
        distinct = dict(zip(keys, items, strict=True))
        vectors = cache.find(list(distinct))
        new = [key for key in distinct if key not in vectors]
        if new:
            encoder = copy_on(device, load_encoder(name))
            unreadable: Failures = {}
            fresh, known = [distinct[key] for key in new], len(vectors)
            factor = 1 if device.type == "cpu" else _ACCELERATOR_FACTOR
            if isinstance(encoder, TextEncoder):
                batches = _text_batches(encoder, fresh, _TOKENS_PER_BATCH * factor)
            else:
                batches = _image_batches(encoder, fresh, decoding, factor, unreadable)
            for places, inputs in batches:
                with torch.inference_mode():
                    found = encoder(inputs.to(device)).cpu().numpy()
                rows = zip(places, found, strict=True)
                batch = {new[place]: vector for place, vector in rows if place not in unreadable}
                cache.add(batch)
                vectors.update(batch)
                advance(f"embedding {name.kind}s", len(vectors) - known + len(unreadable), len(new))
            failures = {new[place]: reason for place, reason in unreadable.items()}
            vectors.update(dict.fromkeys(failures, np.zeros_like(found[0])))
    stacked = torch.from_numpy(np.stack([vectors[key] for key in keys]))
    return stacked, {row: failures[key] for row, key in enumerate(keys) if key in failures}


def _text_batches(encoder: TextEncoder, texts: list[str], budget: int) -> _Batches:
    for first in range(0, len(texts), 16_384):
        tokens = encoder.tokenize(texts[first : first + 16_384])
        lengths = encoder.lengths(tokens)
        order = lengths.argsort(descending=True, stable=True)  # like with like wastes no padding
        while len(order):
            size = max(1, budget // int(lengths[order[0]]))
            rows, order = order[:size], order[size:]
            yield (first + rows).tolist(), encoder.view(tokens[rows], "plain")


def _image_batches(
    encoder: ImageEncoder, cells: list, decoding: images.Decoding, factor: int, failures: Failures
) -> _Batches:
    size = _IMAGES_PER_BATCH * factor
    for first in range(0, len(cells), 16 * size):
        some = cells[first : first + 16 * size]
        pixels, unreadable = images.decode_all(some, encoder.shape, decoding, quiet=True)
        failures.update({first + row: reason for row, reason in unreadable.items()})
        for start in range(0, len(pixels), size):
            batch = torch.from_numpy(pixels[start : start + size])
            yield range(first + start, first + start + len(batch)), ImageViews()(batch, "plain")
