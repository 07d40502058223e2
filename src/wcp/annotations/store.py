"""A run's labels, each with its origin. An answer is on disk once `add` returns.

Nothing is ever changed: a later entry for a row goes before an earlier one, until it is undone.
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
from wcp.storage.run_files import ANSWERS, DESCRIPTION, LABELS, current, is_ours, require_ours

_SETUP = """
PRAGMA application_id = 2003005489;
CREATE TABLE entries (batch INTEGER, target TEXT, key TEXT, label TEXT, origin TEXT);
CREATE INDEX by_batch ON entries (batch);
CREATE TABLE settings (target TEXT, name TEXT, value TEXT, PRIMARY KEY (target, name));
"""


class Entry(NamedTuple):
    label: str | None  # None if the row was skipped
    origin: Origin


Entries = dict[str, Entry]  # by row key


class LabelStore:
    """Those for one `target` column. Its file is made by the first write."""

    def __init__(self, folder: Path, target: str | None) -> None:
        self._folder, self._target = folder, name_key(target or "label")
        self.exists = is_ours(folder / LABELS)

    @classmethod
    def usual_target(cls, folder: Path) -> str | None:
        """The column that was last labeled there."""
        store = cls(folder, None)
        if not store.exists:
            return None
        with store._opened() as database:
            query = "SELECT value FROM settings WHERE name = 'column' ORDER BY rowid DESC"
            return next((json.loads(value) for (value,) in database.execute(query)), None)

    def entries(self) -> Entries:
        if not self.exists:
            return self._of_finished_run()
        query = "SELECT key, label, origin FROM entries WHERE target = ? ORDER BY rowid"
        with self._opened() as database:
            rows = database.execute(query, (self._target,))
            return {key: Entry(label, Origin(origin)) for key, label, origin in rows}

    def add(self, entries: Mapping[str, Entry]) -> int:
        """Returns a number by which to `undo` them."""
        with self._writing() as database:
            return self._insert(database, entries)

    def undo(self, batch: int | None = None) -> list[str]:
        """By default the latest. Returns the keys of its rows."""
        with self._writing() as database:
            latest = "SELECT MAX(batch) FROM entries WHERE target = ?"
            batch = batch or database.execute(latest, (self._target,)).fetchone()[0]
            keys = database.execute("SELECT key FROM entries WHERE batch = ?", (batch,)).fetchall()
            # The entries stay, for no target, so that their number is not given out again.
            database.execute("UPDATE entries SET target = NULL WHERE batch = ?", (batch,))
        return [key for (key,) in keys]

    def setting(self, name: str, default: Any = None) -> Any:
        if not self.exists:
            return default
        with self._opened() as database:
            query = "SELECT value FROM settings WHERE target = ? AND name = ?"
            found = database.execute(query, (self._target, name)).fetchone()
        return json.loads(found[0]) if found else default

    def remember(self, **settings: Any) -> None:
        rows = [(self._target, name, json.dumps(value)) for name, value in settings.items()]
        with self._writing() as database:
            database.executemany("REPLACE INTO settings VALUES (?, ?, ?)", rows)

    def _of_finished_run(self) -> Entries:
        """One that has no store yet may have the answers that it was trained with."""
        folder = self._folder
        if not is_ours(folder / DESCRIPTION) or not current(folder, ANSWERS).exists():
            return {}
        try:
            run = json.loads(current(folder, DESCRIPTION).read_bytes())
            column = run["target"] if run["format"] == 1 else run["target"]["column"]
            if name_key(column or "label") != self._target or not run.get("answers", True):
                return {}
            answers = json.loads(current(folder, ANSWERS).read_bytes())
        except (OSError, ValueError, LookupError) as error:
            raise InputError(f"The run in {folder} is damaged: {error}.") from error
        return {key: Entry(format_cell(label), Origin.SUGGESTED) for key, label in answers.items()}

    def _insert(self, database: sqlite3.Connection, entries: Mapping[str, Entry]) -> int:
        (batch,) = database.execute("SELECT 1 + IFNULL(MAX(batch), 0) FROM entries").fetchone()
        rows = ((batch, self._target, key, *entry) for key, entry in entries.items())
        database.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", rows)
        return batch

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        if not self.exists and not is_ours(self._folder / LABELS):
            require_ours(self._folder, [LABELS])
            with replacing(self._folder / LABELS) as draft, closing(sqlite3.connect(draft)) as new:
                new.executescript(_SETUP)
                self._insert(new, self._of_finished_run())
                new.commit()
        self.exists = True
        with self._opened() as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        path = self._folder / LABELS
        try:
            with closing(
                sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", timeout=30, uri=True)
            ) as found:
                yield found
        except sqlite3.Error as error:
            raise InputError(f"Cannot use the labels in {path}: {error}.") from error
