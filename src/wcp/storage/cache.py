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
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS checked_vectors (key BLOB PRIMARY KEY, vector BLOB, checksum INTEGER)
"""


def cache_folder() -> Path:
    folder = Path(os.environ.get("WCP_CACHE") or platformdirs.user_cache_path("wcp", False))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # embeddings reveal their texts
    return folder


class EmbeddingCache:
    """Vectors by a digest of the encoder and the content. After any failure it is just empty."""

    def __init__(self) -> None:
        self._database: sqlite3.Connection | None = None
        with self._forgiving():
            self._path = cache_folder() / "embeddings.sqlite"
            self._database = sqlite3.connect(self._path, timeout=60)
            self._database.executescript(_SETUP)

    def find(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        query = "SELECT CAST(vector AS BLOB), checksum FROM checked_vectors WHERE key = ?"
        found = {}
        if self._database:
            with self._forgiving():
                for key in keys:
                    vector, checksum = self._database.execute(query, (key,)).fetchone() or (b"", 0)
                    if vector and zlib.crc32(key + vector) == checksum:
                        found[key] = np.frombuffer(zlib.decompress(vector), np.float32)
        return found

    def add(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        # Most of a text's spelling is zeros.
        packed = {key: zlib.compress(vector.tobytes(), 1) for key, vector in vectors.items()}
        rows = [(key, vector, zlib.crc32(key + vector)) for key, vector in packed.items()]
        if self._database:
            with self._forgiving(), self._database as database:
                database.executemany("REPLACE INTO checked_vectors VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.close()
            log.warning(f"Embeddings are not cached this time ({error}). WCP_CACHE moves them.")
            if type(error) is sqlite3.DatabaseError:  # it is damaged; its subclasses say otherwise
                with suppress(OSError):
                    self._path.unlink()
