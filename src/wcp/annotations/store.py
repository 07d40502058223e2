"""A run's annotations, each with its origin. One is on disk as soon as `add` returns.

Nothing is ever changed: a later entry for a row overrides an earlier one, until it is undone.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from wcp.common import InputError
from wcp.data.examples import name_key
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import Origin
from wcp.storage.files import replacing
from wcp.storage.run_files import ANSWERS, DESCRIPTION, LABELS, is_ours, path_to_read, require_ours

# The application ID spells "wcp1", by which `is_ours` knows the file.
_SCHEMA = """
PRAGMA application_id = 2003005489;
CREATE TABLE entries (batch INTEGER, target TEXT, key TEXT, label TEXT, origin TEXT);
CREATE INDEX by_batch ON entries (batch);
CREATE TABLE settings (target TEXT, name TEXT, value TEXT, PRIMARY KEY (target, name));
"""
# Another process may be writing, and is waited for.
_TIMEOUT_SECONDS = 30


class Entry(NamedTuple):
    """One annotation. Its label is None if the row was skipped."""

    label: str | None
    origin: Origin


# The keys are those of `row_keys`.
Entries = dict[str, Entry]


class LabelStore:
    """The annotations and settings for one `target` column. The first write makes the file."""

    def __init__(self, folder: Path, target: str | None) -> None:
        self._folder = folder
        self._path = folder / LABELS
        self._target = name_key(target or "label")
        self.exists = is_ours(self._path)

    @classmethod
    def usual_target(cls, folder: Path) -> str | None:
        """Give the column that was last labeled in `folder`."""
        store = cls(folder, target=None)
        if not store.exists:
            return None
        query = "SELECT value FROM settings WHERE name = 'column' ORDER BY rowid DESC"
        with store._connection() as database:
            row = database.execute(query).fetchone()
        return json.loads(row[0]) if row else None

    def entries(self) -> Entries:
        """Give the latest entry for each row."""
        if not self.exists:
            return self._entries_of_finished_run()
        query = "SELECT key, label, origin FROM entries WHERE target = ? ORDER BY rowid"
        with self._connection() as database:
            rows = database.execute(query, (self._target,))
            return {key: Entry(label, Origin(origin)) for key, label, origin in rows}

    def add(self, entries: Mapping[str, Entry]) -> int:
        """Store `entries` as one batch, and give the number by which to `undo` it."""
        with self._transaction() as database:
            return self._insert(database, entries)

    def undo(self, batch: int | None = None) -> list[str]:
        """Take back a batch, by default the latest, and give the keys of its rows."""
        with self._transaction() as database:
            if not batch:
                latest = "SELECT MAX(batch) FROM entries WHERE target = ?"
                (batch,) = database.execute(latest, (self._target,)).fetchone()
            rows = database.execute("SELECT key FROM entries WHERE batch = ?", (batch,)).fetchall()
            # The entries stay, for no target, so that their number is not given out again.
            database.execute("UPDATE entries SET target = NULL WHERE batch = ?", (batch,))
        return [key for (key,) in rows]

    def setting(self, name: str, default: Any = None) -> Any:
        """Give what `remember` stored under `name`."""
        if not self.exists:
            return default
        query = "SELECT value FROM settings WHERE target = ? AND name = ?"
        with self._connection() as database:
            row = database.execute(query, (self._target, name)).fetchone()
        return json.loads(row[0]) if row else default

    def remember(self, **settings: Any) -> None:
        """Store settings, whose values JSON must be able to hold."""
        rows = [(self._target, name, json.dumps(value)) for name, value in settings.items()]
        with self._transaction() as database:
            database.executemany("REPLACE INTO settings VALUES (?, ?, ?)", rows)

    def _entries_of_finished_run(self) -> Entries:
        """Read the annotations that a run was trained with, for a folder that has no store yet."""
        folder = self._folder
        if not is_ours(folder / DESCRIPTION) or not path_to_read(folder, ANSWERS).exists():
            return {}
        try:
            run = json.loads(path_to_read(folder, DESCRIPTION).read_bytes())
            column = run["target"] if run["format"] == 1 else run["target"]["column"]
            if name_key(column or "label") != self._target or not run.get("answers", True):
                return {}
            labels = json.loads(path_to_read(folder, ANSWERS).read_bytes())
        except (OSError, ValueError, LookupError) as error:
            raise InputError(f"The run in {folder} is damaged: {error}.") from error
        return {key: Entry(format_cell(label), Origin.SUGGESTED) for key, label in labels.items()}

    def _insert(self, database: sqlite3.Connection, entries: Mapping[str, Entry]) -> int:
        (batch,) = database.execute("SELECT 1 + IFNULL(MAX(batch), 0) FROM entries").fetchone()
        rows = (
            (batch, self._target, key, label, origin) for key, (label, origin) in entries.items()
        )
        database.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", rows)
        return batch

    def _create(self) -> None:
        require_ours(self._folder, [LABELS])
        with replacing(self._path) as draft, closing(sqlite3.connect(draft)) as database:
            database.executescript(_SCHEMA)
            self._insert(database, self._entries_of_finished_run())
            database.commit()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        # Another process may have made the file since this store was opened.
        if not self.exists and not is_ours(self._path):
            self._create()
        self.exists = True
        with self._connection() as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        # In this mode SQLite does not make a file that is missing.
        uri = f"{self._path.resolve().as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(uri, timeout=_TIMEOUT_SECONDS, uri=True)) as database:
                yield database
        except sqlite3.Error as error:
            raise InputError(f"Cannot use the labels in {self._path}: {error}.") from error
