"""The folder for results that can be computed again, and the embeddings kept in it."""

import os
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import platformdirs

from wcp.common import log


def cache_folder() -> Path:
    folder = Path(os.environ.get("WCP_CACHE") or platformdirs.user_cache_path("wcp", False))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # embeddings reveal their texts
    return folder


class EmbeddingCache:
    """Vectors by a digest of the encoder and the content."""

    def __init__(self) -> None:
        try:
            database = sqlite3.connect(cache_folder() / "embeddings.sqlite", timeout=60)
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        except (OSError, sqlite3.Error) as error:
            log.warning(f"Embeddings will not be cached ({error}). Point WCP_CACHE elsewhere.")
            database = sqlite3.connect(":memory:")
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        self._database, self.close = database, database.close

    def find(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        query = "SELECT vector FROM vectors WHERE key = ?"
        rows = ((key, self._database.execute(query, (key,)).fetchone()) for key in keys)
        return {key: np.frombuffer(row[0], np.float32) for key, row in rows if row}

    def add(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        with self._database:
            rows = [(key, vector.tobytes()) for key, vector in vectors.items()]
            self._database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
