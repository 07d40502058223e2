"""A table as the user has it: its examples, its labels, and what was entered in wcp's files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wcp.annotations import row_keys as identity
from wcp.common import InputError, log, nearest_hint
from wcp.data import own_columns as own
from wcp.data.examples import LONE_COLUMN, find_columns, name_key
from wcp.data.formats.class_folders import RECORD
from wcp.data.formats.tables import TableFile
from wcp.data.parsing.cells import as_text, sample
from wcp.data.parsing.labels import Origin, is_list, is_unlabeled
from wcp.data.parsing.tag_cells import format_tags
from wcp.data.photo_columns import path_columns
from wcp.storage.files import real

_USUAL_TARGETS = ("label", "labels", "class", "target", "y")
SAME_CONTENT = 2  # scores above any match by identifier


@dataclass(eq=False)
class Source:
    path: Path
    file: TableFile
    root: Path  # where its image paths start
    origins: pd.Series | None = None  # of a folder's labels; None for a table
    decimal_mark: str | None = None  # for a fit: the one that usually goes with its separator
    tables: Sequence[Path] = ()  # the user's, in a folder of shards
    other_roots: Sequence[Path] = ()  # tried for a path that leads nowhere
    _contents: dict[tuple[str, ...], pd.Series] = field(default_factory=dict)

    @cached_property
    def whole(self) -> pd.DataFrame:
        """With wcp's own columns, under their own names."""
        names = own.respellings(self.file.table.columns)
        return self.file.table.rename(columns=names) if names else self.file.table

    @cached_property
    def own(self) -> list[str]:
        return own.own_columns(self.whole)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Columns that only look like wcp's stay, since a model may have learnt from them."""
        certain = [n for n in self.own if own.CHECK in self.own or n in own.RESERVED]
        return own.users_columns(self.whole, certain)

    @property
    def is_sheet(self) -> bool:
        return own.ROW_KEY in self.own and not self.is_predictions

    @property
    def is_predictions(self) -> bool:
        return own.CHECK in self.own or own.PREDICTION in self.own

    @property
    def is_folder(self) -> bool:
        """Or the predictions for one."""
        listed = own.CHECK in self.own and sorted(map(name_key, self.table)) == ["label", "path"]
        return listed or self.origins is not None

    @cached_property
    def checks(self) -> pd.DataFrame:
        return own.read_checks(self._own_column(own.CHECK))

    def files(self) -> Iterator[Path | str]:
        """All that is read for it."""
        yield from (self.path, self.path / RECORD, *self.tables)
        for name in path_columns(self.table):
            yield from self._located(self.table[name]).dropna()

    def target(self, name: str | None) -> str:
        """The column called `name`, or else the one whose name says that it holds the labels."""
        name = "label" if self.is_folder else name
        if name is not None:
            return find_columns([name], self.table.columns, "target column")[0]
        for usual in _USUAL_TARGETS:
            if found := self.optional_target(usual):
                return found
        hint = nearest_hint("label", self.table.columns)
        raise InputError(f"Say which column holds the labels, with --target. {hint}")

    def optional_target(self, name: str | None) -> str | None:
        try:
            return self.target(name)
        except InputError:
            return None

    def given(self, target: str) -> pd.Series:
        """The column of labels as it stands."""
        name = self.optional_target(target)
        cells = self.table[name].astype(object) if name else self._blank()
        if any(map(is_list, sample(cells, 100))):
            return cells.map(lambda cell: format_tags(cell) if is_list(cell) else cell).astype(
                object
            )
        return cells

    def labels(self, target: str, mark: Any) -> tuple[pd.Series, pd.Series]:
        """Each row's label, a corrected prediction included, and its `Origin` if it has one."""
        labels, origins = self.given(target), self.origins
        if origins is None:
            origins = self._blank(Origin.SUGGESTED if self.is_sheet else Origin.GIVEN)
        if own.STATUS in self.own:
            guessed = as_text(self.whole[own.STATUS]).str.lower().isin([own.ACCEPTED])
            log.info(
                f"{guessed.sum():,} labels of {self.path} are marked as guesses, and left out."
            )
            labels = labels.mask(guessed, None)
        if own.CHECK in self.own:
            guesses, sealed = self._own_column(own.PREDICTION), self.checks
            typed = (own.seals(labels) != sealed.label) & ~is_unlabeled(labels, mark)
            edited = (own.seals(guesses) != sealed.prediction) & ~is_unlabeled(guesses, mark)
            edited &= sealed.prediction.notna()
            labels = labels.mask(edited & ~typed, guesses)
            origins = self._blank(Origin.COPIED).mask(typed | edited, Origin.CORRECTED)
        return labels, origins.mask(is_unlabeled(labels, mark), None)

    def answers(self, target: str, mark: Any) -> identity.LabelsByKey:
        """The labels that a person entered in a sheet, in predictions or in a sorted folder."""
        if not self.own and self.origins is None:
            return {}
        if self.is_sheet:
            self.target(target)  # or its answers would go unread
        labels, origins = self.labels(target, mark)
        rows = np.flatnonzero(origins.isin([Origin.SUGGESTED, Origin.CORRECTED]))
        return dict(zip(self.keys(target, rows), labels[rows], strict=True)) if len(rows) else {}

    def without_labels(self, target: str, only_users: bool = False) -> pd.DataFrame:
        extra = self.own if only_users or target in self.own else []
        alike = [name for name in extra if own.CHECK not in self.own]
        return self.table.drop(columns=[self.optional_target(target), *alike], errors="ignore")

    def examples(self, target: str, only_users: bool = False) -> pd.DataFrame:
        """The columns to learn from, with paths that work from any folder."""
        table = self.without_labels(target, only_users)
        for name in path_columns(table):
            table[name] = self._located(table[name])
        return table.set_axis([LONE_COLUMN], axis=1) if self.is_folder else table

    def keys(self, target: str, rows: np.ndarray | slice = slice(None)) -> pd.Series:
        """What wcp's files call the `rows`. One that came from such a file keeps its key."""
        stored = self._stored_keys.iloc[rows]
        if self.is_sheet or stored.notna().all():
            return stored.fillna("a blank key")
        return stored.where(stored.notna(), identity.row_keys(self.examples(target, True), rows))

    def find(self, keys: pd.Series, target: str, columns: Sequence[str]) -> pd.DataFrame:
        """Each `row` that a `key` fits, with a `score`. The keys were made from `columns`."""
        examples = self.examples(target)
        names = {name_key(name): name for name in examples}
        then = [names[key] for key in map(name_key, columns) if key in names]
        users = list(self.examples(target, True)) if self.own else list(examples)
        wanted = pd.DataFrame({"key": keys, "content": keys.str[identity.CONTENT]})
        found: list[pd.DataFrame] = []
        for contents in self._known_as(examples, users, then, list(examples)):
            rows = pd.DataFrame({"content": contents, "row": contents.index})
            found.append(wanted.merge(rows)[["key", "row"]].assign(score=SAME_CONTENT))
            if (wanted := wanted[~wanted.key.isin(found[-1].key)]).empty:
                return pd.concat(found)
        return pd.concat([*found, *identity.by_identifier(keys, examples)])

    def folders_from(self, out: Path) -> dict[str, pd.Series]:
        """The column that lets a file at `out` find this table's photos, if it needs one."""

        def way_to(start: Path) -> str:
            with suppress(ValueError):  # there is none to another drive
                return Path(os.path.relpath(real(start), real(out.parent))).as_posix()
            return real(start).as_posix()

        if not (names := path_columns(self.table)):
            return {}
        starts = self._starts(self.table[names[0]])
        ways = starts.map({start: way_to(start) for start in starts.unique()})
        return {own.FOLDER: ways} if own.FOLDER in self.own or (ways != ".").any() else {}

    def _known_as(self, examples: pd.DataFrame, *choices: list[str]) -> Iterator[pd.Series]:
        yield self._stored_keys.dropna().str[identity.CONTENT]
        for names in dict.fromkeys(map(tuple, filter(None, choices))):
            if names not in self._contents:
                self._contents[names] = identity.content_keys(examples[list(names)])
            yield self._contents[names]

    @cached_property
    def _stored_keys(self) -> pd.Series:
        if own.CHECK in self.own:
            return self.checks.key.astype(object)
        return as_text(self._own_column(own.ROW_KEY)).astype(object)

    def _located(self, paths: pd.Series) -> pd.Series:
        if self.origins is not None:
            return paths.map(lambda path: str(self.root / path))
        pairs = zip(self._starts(paths), paths, strict=True)
        located = [None if pd.isna(path) else str(start / _path(path)) for start, path in pairs]
        return pd.Series(located, paths.index, object)

    def _starts(self, paths: pd.Series) -> pd.Series:
        """For each path, the first folder from which it leads to a file."""

        def start(path: Any, way: str) -> Path:
            usual = self.root / way
            if self.origins is not None or pd.isna(path) or _path(path).is_absolute():
                return usual
            tried = (usual, Path(way), self.root, *self.other_roots)
            return next((f for f in tried if os.path.exists(f / _path(path))), usual)  # noqa: PTH110

        ways = as_text(self._own_column(own.FOLDER)).fillna("")
        return pd.Series(list(map(start, paths, ways)), paths.index, object)

    def _own_column(self, name: str) -> pd.Series:
        return self.whole[name].astype(object) if name in self.own else self._blank()

    def _blank(self, value: Any = None) -> pd.Series:
        return pd.Series(np.array([value], object).repeat(len(self.file.table)), dtype=object)


def _path(cell: Any) -> Path:
    return Path(str(cell).strip().replace("\\", "/"))  # as a table made on Windows has it
