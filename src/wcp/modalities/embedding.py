"""A column's cells through its pretrained encoder, each distinct one only once."""

import hashlib
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wcp.common import advance
from wcp.encoders import (
    NGRAM_FEATURES,
    Encoder,
    caption_vectors,
    inference_encoder,
    load_char_ngrams,
    reads_captions,
)
from wcp.modalities.columns import Column, EmbeddedColumn
from wcp.storage.cache import EmbeddingCache
from wcp.training import ranks
from wcp.training.runtime import Runtime

# A CPU is fastest with batches that fit its cache. Any other device gets this many times as much.
_ACCELERATOR_BATCH_FACTOR = 16

# By an item's cache key, this has its features, or else the reason why it cannot be read.
# The features are its vector followed by any n-grams, as the cache holds them.
_Results = dict[bytes, np.ndarray | str]


class Embeddings(NamedTuple):
    """An encoder's unit `vectors`, and the hashed character n-grams of the same rows, if any."""

    vectors: Tensor
    char_ngrams: Tensor | None = None


def embed(cells: pd.Series, column: Column, device: torch.device) -> tuple[Tensor, dict[int, str]]:
    """Encode the `cells` of a column that has an encoder.

    Returns
    -------
    vectors : torch.Tensor of shape (rows, width)
        Unit vectors, or zeros for a row that could not be read.
    failures : dict
        The reason for each such row, by its index.
    """
    assert isinstance(column, EmbeddedColumn)
    embeddings, failures = _embed(cells, column, device)
    return embeddings.vectors, failures


def embed_texts(cells: pd.Series, column: EmbeddedColumn, device: torch.device) -> Embeddings:
    """Encode `cells` that can always be read, with their n-grams if the column has those."""
    embeddings, _ = _embed(cells, column, device)
    return embeddings


def _embed(
    cells: pd.Series, column: EmbeddedColumn, device: torch.device
) -> tuple[Embeddings, dict[int, str]]:
    """Encode each distinct cell once. Several processes share the work."""
    runtime = Runtime.pick(str(device))
    items = column.items(cells)
    keys = _cache_keys(items, column, device, runtime)
    distinct_items = dict(zip(keys, items, strict=True))
    own_items = dict(ranks.share_of(list(distinct_items.items())))
    results = ranks.merged(_look_up_or_encode(own_items, column, runtime))

    rows = [results[key] for key in keys]
    failures = {row: result for row, result in enumerate(rows) if isinstance(result, str)}
    if failures:
        # Every row may have failed, so it takes a blank item to tell how long a vector is.
        blank, _ = embed(pd.Series([column.blank_item()]), column, device)
        zeros = np.zeros_like(blank[0].numpy())
        for row in failures:
            rows[row] = zeros
    features = torch.from_numpy(np.stack(rows))
    if not column.has_char_ngrams:
        return Embeddings(features), failures
    vectors, char_ngrams = features.tensor_split([-NGRAM_FEATURES], dim=1)
    return Embeddings(vectors, char_ngrams), failures


def embed_names(
    names: list[str], column: EmbeddedColumn, device: torch.device
) -> Embeddings | None:
    """Encode the outputs' `names` to be compared with a column, if its encoder can read them."""
    if column.caption_prefix is None:
        return embed_texts(pd.Series(names), column, device)
    if not reads_captions(column.encoder_name):
        return None
    captions = [column.caption_prefix + name for name in names]
    return Embeddings(caption_vectors(column.encoder_name, captions))


def _cache_keys(
    items: list[Any], column: EmbeddedColumn, device: torch.device, runtime: Runtime
) -> list[bytes]:
    """Hash each item with all else that decides its entry in the cache."""
    settings = (column.encoder, column.cache_settings, device.type, runtime.bfloat16, "zlib")
    prefix = repr(settings).encode()
    return [hashlib.sha256(prefix + column.content(item)).digest() for item in items]


def _look_up_or_encode(
    items: dict[bytes, Any], column: EmbeddedColumn, runtime: Runtime
) -> _Results:
    with closing(EmbeddingCache()) as cache:
        results: _Results = dict(cache.find(list(items)))
        new_items = {key: item for key, item in items.items() if key not in results}
        if new_items:
            results.update(_encode_and_cache(new_items, column, runtime, cache))
    return results


def _encode_and_cache(
    items: dict[bytes, Any], column: EmbeddedColumn, runtime: Runtime, cache: EmbeddingCache
) -> _Results:
    encoder = inference_encoder(column.encoder_name, runtime)
    size_factor = 1 if runtime.device.type == "cpu" else _ACCELERATOR_BATCH_FACTOR
    keys = list(items)
    results: _Results = {}
    for batch in column.batches(list(items.values()), encoder, size_factor):
        features = _encode_batch(torch.from_numpy(batch.inputs), column, encoder, runtime.device)
        readable = {
            keys[index]: row
            for index, row in zip(batch.indices, features.numpy(), strict=True)
            if index not in batch.failures
        }
        cache.add(readable)
        results.update(readable)
        results.update({keys[index]: reason for index, reason in batch.failures.items()})
        advance(f"embedding {column.kind}s", len(results), len(items))
    return results


def _encode_batch(
    inputs: Tensor, column: EmbeddedColumn, encoder: Encoder, device: torch.device
) -> Tensor:
    with torch.inference_mode():
        vectors = encoder(encoder.prepare(inputs.to(device))).cpu()
    if not column.has_char_ngrams:
        return vectors
    char_ngrams = load_char_ngrams(column.encoder_name)(inputs)
    return torch.cat([vectors, char_ngrams], dim=1)
