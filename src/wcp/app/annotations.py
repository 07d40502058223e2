"""The rows that are being labeled, and their labels as they stand: in the data and in the store."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from wcp.annotations.store import Entry, LabelStore
from wcp.common import InputError, limits
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import Origin, loose_key
from wcp.data.parsing.numbers import NumberFormat, decimal_mark, non_numbers
from wcp.data.parsing.tag_cells import format_tags, separator_in, tag_lists
from wcp.sources.merging import MergedData
from wcp.targets.listing import as_listed


class Annotations:
    def __init__(
        self, data: MergedData, folder: Path, task: str, listed: Mapping[str, str]
    ) -> None:
        self.data, self.X, self.task, self.column = data, data.X, task, str(data.y.name)
        self.store = LabelStore(folder, self.column)
        self.listed: dict[str, str] = {**self.store.setting("classes", {}), **listed}
        self._separator = separator_in(data.y)
        self._format = NumberFormat(decimal_mark(data.X) or ".")
        as_listed(
            (
                p
                for label in data.y[data.origins.notna()].unique()
                for p in self.parts(format_cell(label))
            ),
            listed,
        )
        self.keys = data.keys(np.arange(len(self.X))).tolist()
        self._rows = defaultdict(list)
        for row, key in enumerate(self.keys):
            self._rows[key].append(row)
        # The data may have been edited since, and its rows then go by other keys.
        lost = [key for key in self.store.entries() if key not in self._rows]
        for key, row in data.find(lost, self.store.setting("columns", list(self.X))):
            self._rows[key].append(row)
        self.store.remember(column=self.column, task=task, classes=self.listed)
        if not lost:
            self.store.remember(columns=list(self.X))
        self._read()

    def _read(self) -> None:
        given = self.data.y[self.data.origins.notna()]
        labels = {row: Entry(format_cell(label), Origin.GIVEN) for row, label in given.items()}
        for key, entry in self.store.entries().items():
            for row in self._rows.get(key, ()):
                if row not in given.index or entry.origin == Origin.CORRECTED:
                    labels[row] = entry
        self.entries = labels
        self._list(labels.values())

    def labels(self, audited: bool = False) -> dict[int, str]:
        """Those to learn from; or the `audited` ones too, which are kept for checking."""
        every = self.entries.items()
        return {r: e.label for r, e in every if e.label and (audited or e.origin != Origin.AUDITED)}

    def parts(self, label: str) -> list[str]:
        """The classes or tags in a label."""
        if self.task != "tags":
            return [label] * (self.task == "classes")
        return [format_cell(tag) for tag in tag_lists([label], None, self._separator)[0] or ()]

    def classes(self) -> dict[str, int]:
        """Each with its number of labels."""
        counts, names = Counter[str](), {loose_key(name): name for name in self.listed}
        for label, count in Counter(self.labels(audited=True).values()).items():
            for part in self.parts(label):
                counts[names.setdefault(loose_key(part), part)] += count
        return {name: counts[name] for name in sorted(names.values(), key=str.casefold)}

    def record(self, origins: Mapping[int, Origin], answer: str | list[str] | None) -> int:
        """None skips the rows. Returns a number by which to `undo`."""
        label = None if answer is None else self._checked(answer)
        return self._add({row: Entry(label, origin) for row, origin in origins.items()})

    def rename(self, old: str, new: str) -> int:
        """Into a class that exists, it merges."""
        (new,), changed = self._known([new]), {}
        for row, (label, origin) in self.entries.items():
            parts = self.parts(label) if label else []
            if loose_key(old) in map(loose_key, parts):
                parts = list(
                    dict.fromkeys(new if loose_key(p) == loose_key(old) else p for p in parts)
                )
                label = format_tags(parts) if self.task == "tags" else new
                changed[row] = Entry(label, Origin.CORRECTED if origin == Origin.GIVEN else origin)
        if old in self.listed:
            self.listed = {new: self.listed.pop(old), **self.listed}
            self.store.remember(classes=self.listed)
        return self._add(changed)

    def undo(self, batch: int | None) -> list[int]:
        rows = [row for key in self.store.undo(batch) for row in self._rows.get(key, ())]
        self._read()
        return rows

    def _add(self, entries: dict[int, Entry]) -> int:
        self._list(entries.values())
        batch = self.store.add({self.keys[row]: entry for row, entry in entries.items()})
        copies = {copy: e for row, e in entries.items() for copy in self._rows[self.keys[row]]}
        self.entries = self.entries | copies  # a new one, as other threads may be reading the old
        return batch

    def _list(self, entries: Iterable[Entry]) -> None:
        """If classes are listed, so must these labels' be, or training takes them for typos."""
        known = set(map(loose_key, self.listed))
        used = (part for label in {e.label for e in entries} if label for part in self.parts(label))
        if known and (new := {loose_key(p): p for p in used if loose_key(p) not in known}):
            self.listed = self.listed | dict.fromkeys(new.values(), "")
            self.store.remember(classes=self.listed)

    def _checked(self, answer: str | list[str]) -> str:
        if self.task == "tags":
            return format_tags(
                dict.fromkeys(self._known([answer] if isinstance(answer, str) else answer))
            )
        if not isinstance(answer, str):
            raise InputError("A row has one label.")
        if self.task == "classes":
            return self._known([answer])[0]
        cell = pd.Series([answer])
        value = np.nan if len(non_numbers(cell)) else self._format.read(cell)[0]
        if not np.isfinite(value):
            raise InputError(f"{answer[:50]!r} is no number.")
        return re.sub(
            r"(\.\d{3})$", r"\g<1>0", format_cell(value)
        )  # or it might pass for thousands

    def _known(self, names: Iterable[str]) -> list[str]:
        """In the spelling of the class that each is, if it is one already."""
        known, found = {loose_key(name): name for name in self.classes()}, []
        for name in map(str.strip, names):
            if not loose_key(name) or (self.task == "tags" and self.parts(name) != [name]):
                raise InputError(f"{name!r} cannot be a name.")
            limits.refuse_beyond(limits.LABEL_LENGTH, len(name), "letters in a label")
            found.append(known.setdefault(loose_key(name), name))
        limits.refuse_beyond(limits.CLASSES, len(known), "classes")
        return found
