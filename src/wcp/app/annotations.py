"""The rows that are being labeled, and their labels as they stand: in the data and in the store."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from wcp.annotations.store import Entry, LabelStore
from wcp.common import InputError, limits
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import Origin, loose_key
from wcp.sources.merged_data import MergedData
from wcp.targets import TARGETS


class Annotations:
    """The label of each row. Every change is on disk before its method returns.

    Parameters
    ----------
    data : MergedData
        The rows, with the labels that they came with.
    folder : Path
        The run, which holds the store.
    task : str
        The kind of target, as a key of `TARGETS`.
    listed : mapping of str to str
        The classes or tags that the user listed beforehand, each with its description.

    Attributes
    ----------
    entries : dict of int to Entry
        The rows that were labeled or skipped. It is replaced and never changed, since other
        threads may be reading it.
    """

    def __init__(
        self, data: MergedData, folder: Path, task: str, listed: Mapping[str, str]
    ) -> None:
        self.data = data
        self.X = data.X
        self.target_type = TARGETS[task]
        self.syntax = self.target_type.entry(data.X, data.y)
        column = str(data.y.name)
        self.store = LabelStore(folder, column)
        self.listed: dict[str, str] = {**self.store.setting("classes", {}), **listed}
        self._given = data.y[data.origins.notna()]
        self.syntax.check_listing(listed, map(format_cell, self._given.unique()))

        self.keys = data.keys(np.arange(len(self.X))).tolist()
        self._rows_by_key = defaultdict(list)
        for row, key in enumerate(self.keys):
            self._rows_by_key[key].append(row)
        # The data may have been edited since, and its rows then go by other keys.
        unmatched = [key for key in self.store.entries() if key not in self._rows_by_key]
        for key, row in data.find(unmatched, self.store.setting("columns", list(self.X))):
            self._rows_by_key[key].append(row)

        self.store.remember(column=column, task=task, classes=self.listed)
        if not unmatched:
            self.store.remember(columns=list(self.X))
        self._load_entries()

    def training_labels(self) -> dict[int, str]:
        """Give the labels to learn from, by row. Those of the audit are kept for checking."""
        return {
            row: entry.label
            for row, entry in self.entries.items()
            if entry.label and entry.origin != Origin.AUDITED
        }

    def all_labels(self) -> dict[int, str]:
        """Give every label by row, those of the audit too."""
        return {row: entry.label for row, entry in self.entries.items() if entry.label}

    def class_counts(self) -> dict[str, int]:
        """Count the labels of each class or tag, in alphabetical order."""
        spellings = {loose_key(name): name for name in self.listed}
        counts = Counter[str]()
        for label, count in Counter(self.all_labels().values()).items():
            for name in self.syntax.split(label):
                spelling = spellings.setdefault(loose_key(name), name)
                counts[spelling] += count
        return {name: counts[name] for name in sorted(spellings.values(), key=str.casefold)}

    def record(self, origins: Mapping[int, Origin], typed: str | list[str] | None) -> int:
        """Give one label to the rows of `origins`, or skip them if it is None.

        The number that comes back is for `undo`.
        """
        label = None if typed is None else self.syntax.parse(typed, self._respell)
        return self._add({row: Entry(label, origin) for row, origin in origins.items()})

    def rename(self, old: str, new: str) -> int:
        """Rename a class or tag, or merge it into one that exists. Give a number for `undo`."""
        new = self.syntax.parse(new, self._respell)
        old_key = loose_key(old)
        changed = {}
        for row, (label, origin) in self.entries.items():
            names = self.syntax.split(label) if label else []
            if old_key not in map(loose_key, names):
                continue
            names = [new if loose_key(name) == old_key else name for name in names]
            if origin == Origin.GIVEN:
                origin = Origin.CORRECTED
            changed[row] = Entry(self.syntax.join(names), origin)
        if old in self.listed:
            description = self.listed.pop(old)
            self.listed = {new: description, **self.listed}
            self.store.remember(classes=self.listed)
        return self._add(changed)

    def undo(self, batch: int | None) -> list[int]:
        """Take back a change, by default the latest, and give its rows."""
        keys = self.store.undo(batch)
        self._load_entries()
        return [row for key in keys for row in self._rows_by_key.get(key, ())]

    def _load_entries(self) -> None:
        """Read the data's labels and then the store's, of which only corrections replace them."""
        entries = {
            row: Entry(format_cell(label), Origin.GIVEN) for row, label in self._given.items()
        }
        for key, entry in self.store.entries().items():
            for row in self._rows_by_key.get(key, ()):
                if row not in self._given.index or entry.origin == Origin.CORRECTED:
                    entries[row] = entry
        self.entries = entries
        self._extend_listing(entries.values())

    def _add(self, entries: dict[int, Entry]) -> int:
        self._extend_listing(entries.values())
        batch = self.store.add({self.keys[row]: entry for row, entry in entries.items()})
        with_copies = {
            copy: entry
            for row, entry in entries.items()
            for copy in self._rows_by_key[self.keys[row]]
        }
        self.entries = self.entries | with_copies
        return batch

    def _extend_listing(self, entries: Iterable[Entry]) -> None:
        """Add new names to the user's list, if any, or training would take them for typos."""
        if not self.listed:
            return
        known = set(map(loose_key, self.listed))
        labels = {entry.label for entry in entries if entry.label}
        used = {loose_key(name): name for label in labels for name in self.syntax.split(label)}
        new = [name for key, name in used.items() if key not in known]
        if new:
            self.listed = self.listed | dict.fromkeys(new, "")
            self.store.remember(classes=self.listed)

    def _respell(self, names: Iterable[str]) -> list[str]:
        """Check typed names, and give each the spelling of its class, if it is one already."""
        spellings = {loose_key(name): name for name in self.class_counts()}
        respelled = []
        for name in map(str.strip, names):
            if not loose_key(name):
                raise InputError(f"{name!r} cannot be a name.")
            limits.refuse_beyond(limits.LABEL_LENGTH, len(name), "letters in a label")
            respelled.append(spellings.setdefault(loose_key(name), name))
        limits.refuse_beyond(limits.CLASSES, len(spellings), "classes")
        return respelled
