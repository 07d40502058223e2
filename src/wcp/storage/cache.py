"""The folder for results that can be computed again, and the embeddings kept in it."""

import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import platformdirs

from wcp.common import log

_SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS checked_vectors (key BLOB PRIMARY KEY, vector BLOB, checksum INTEGER)
"""
_SELECT = "SELECT CAST(vector AS BLOB), checksum FROM checked_vectors WHERE key = ?"
_REPLACE = "REPLACE INTO checked_vectors VALUES (?, ?, ?)"


def cache_folder() -> Path:
    """Give the user's cache folder, and make it if need be."""
    default = platformdirs.user_cache_path("wcp", appauthor=False)
    folder = Path(os.environ.get("WCP_CACHE") or default)
    # The folder is private, because embeddings reveal their texts.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


class EmbeddingCache:
    """A store of float32 vectors, keyed by a digest of the encoder and the content.

    After any failure it warns once and then acts as an empty cache.
    """

    def __init__(self) -> None:
        self._database: sqlite3.Connection | None = None
        with self._closing_on_failure():
            self._path = cache_folder() / "embeddings.sqlite"
            self._database = sqlite3.connect(self._path, timeout=60)
            self._database.executescript(_SETUP)

    def find(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """Give the vectors of those `keys` that are stored and undamaged."""
        if not self._database:
            return {}
        vectors = {}
        with self._closing_on_failure():
            for key in keys:
                row = self._database.execute(_SELECT, (key,)).fetchone()
                if row is None:
                    continue
                compressed, checksum = row
                if compressed and zlib.crc32(key + compressed) == checksum:
                    vectors[key] = np.frombuffer(zlib.decompress(compressed), np.float32)
        return vectors

    def add(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        """Store `vectors` in one transaction."""
        if not self._database:
            return
        rows = []
        for key, vector in vectors.items():
            # Compression pays, because most of a text's n-gram features are zeros.
            compressed = zlib.compress(vector.tobytes(), level=1)
            rows.append((key, compressed, zlib.crc32(key + compressed)))
        with self._closing_on_failure(), self._database as database:
            database.executemany(_REPLACE, rows)

    def close(self) -> None:
        """Close the database. The cache is empty from then on."""
        if self._database:
            self._database.close()
            self._database = None

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.close()
            log.warning(f"Embeddings are not cached this time ({error}). WCP_CACHE moves them.")
            # Only this exact class means a damaged file. Its subclasses have other causes.
            if type(error) is sqlite3.DatabaseError:
                with suppress(OSError):
                    self._path.unlink()
