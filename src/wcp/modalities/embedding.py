"""Texts and images through a pretrained encoder, each distinct one only once."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from wcp.common import advance
from wcp.data.images import decoding as images
from wcp.data.parsing.cells import as_text
from wcp.encoders import ImageEncoder, TextEncoder, inference_encoder, load_char_ngrams
from wcp.modalities.augment import ImageViews
from wcp.modalities.columns.base import Column
from wcp.storage.cache import EmbeddingCache
from wcp.training import ranks
from wcp.training.runtime import Runtime

_TOKENS_PER_BATCH, _TEXTS_SORTED = 1024, 16_384
_IMAGES_PER_BATCH, _BATCHES_DECODED = 4, 8
_ACCELERATOR_FACTOR = 16  # a CPU is fastest with batches that fit its cache

Failures = dict[int, str]  # why each unreadable row is so
_Batches = Iterator[tuple[Sequence[int], Tensor]]


def texts_of(column: pd.Series) -> list[str]:
    return as_text(column).fillna("").str.replace("\r\n", "\n").tolist()


def embed(cells: pd.Series, column: Column, device: torch.device) -> tuple[Tensor, Failures]:
    """Each row's unit vector, then any spelling; and why a row could not be read, and is zero."""
    name, runtime = column.encoder, Runtime.pick(str(device))
    assert name is not None
    items = texts_of(cells) if name.kind == "text" else cells.tolist()
    contents = (item.encode() if name.kind == "text" else images.digest(item) for item in items)
    way = column.spelled if name.kind == "text" else column.decoding
    maker = repr((name, way, device.type, runtime.bfloat16, "zlib")).encode()
    keys = [hashlib.sha256(maker + content).digest() for content in contents]
    own = ranks.share_of(list(dict(zip(keys, items, strict=True)).items()))
    found = ranks.merged(_vectors(dict(own), column, runtime))
    failures = {row: why for row, key in enumerate(keys) if isinstance(why := found[key], str)}
    if failures:
        (blank,), _ = embed(pd.Series([Image.new("RGB", (8, 8))]), column, device)
        found |= {keys[row]: 0 * blank.numpy() for row in failures}
    return torch.from_numpy(np.stack([found[key] for key in keys])), failures


def _vectors(items: dict[bytes, object], column: Column, runtime: Runtime) -> dict:
    """By key, a vector or the reason why there is none."""
    assert column.encoder is not None
    with closing(EmbeddingCache()) as cache:
        found: dict = cache.find(list(items))
        if not (new := [key for key in items if key not in found]):
            return found
        encoder, fresh = inference_encoder(column.encoder, runtime), [items[key] for key in new]
        factor, known = 1 if runtime.device.type == "cpu" else _ACCELERATOR_FACTOR, len(found)
        unreadable: Failures = {}
        if isinstance(encoder, TextEncoder):
            batches = _text_batches(encoder, fresh, _TOKENS_PER_BATCH * factor)
        else:
            batches = _image_batches(encoder, fresh, column.decoding, factor, unreadable)
        for places, inputs in batches:
            with torch.inference_mode():
                stored = inputs.to(runtime.device)
                vectors = encoder(
                    ImageViews()(stored, "plain") if inputs.ndim > 2 else stored
                ).cpu()
                if column.spelled:
                    vectors = torch.cat([vectors, load_char_ngrams(column.encoder)(inputs)], 1)
            rows = zip(places, vectors.numpy(), strict=True)
            batch = {new[place]: vector for place, vector in rows if place not in unreadable}
            cache.add(batch)
            found.update(batch)
            advance(f"embedding {column.kind}s", len(found) - known + len(unreadable), len(new))
    return found | {new[place]: reason for place, reason in unreadable.items()}


def _text_batches(encoder: TextEncoder, texts: list, budget: int) -> _Batches:
    """A text is padded by its own length alone, so its rounding does not depend on its batch."""
    for first in range(0, len(texts), _TEXTS_SORTED):
        rows, by_width = (
            encoder.token_lists(texts[first : first + _TEXTS_SORTED]),
            defaultdict(list),
        )
        for place, row in enumerate(rows):
            step = 1 << max(0, len(row).bit_length() - 4)
            by_width[max(1, -(-len(row) // step) * step)].append(place)
        for width, places in by_width.items():
            size = max(1, budget // width)
            for some in (places[start : start + size] for start in range(0, len(places), size)):
                tokens = encoder.padded([rows[place] for place in some], width)
                yield [first + place for place in some], tokens.long()


def _image_batches(
    encoder: ImageEncoder, cells: list, decoding: images.Decoding, factor: int, failures: Failures
) -> _Batches:
    """The next few are decoded while these are encoded."""
    size = _IMAGES_PER_BATCH * factor
    stretch = _BATCHES_DECODED * size

    def decoded(first: int) -> tuple[np.ndarray, Failures]:
        some = cells[first : first + stretch]
        return images.decode_all(some, encoder.shape, decoding, True, encoder.framing)

    with ThreadPoolExecutor(1) as decoder:
        coming = decoder.submit(decoded, 0)
        for first in range(0, len(cells), stretch):
            (pixels, unreadable), coming = coming.result(), decoder.submit(decoded, first + stretch)
            failures.update({first + row: reason for row, reason in unreadable.items()})
            for start in range(0, len(pixels), size):
                batch = torch.from_numpy(pixels[start : start + size])
                yield range(first + start, first + start + len(batch)), batch
