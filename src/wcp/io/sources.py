"""What a path holds: a table, a folder of class folders, or a folder of shards."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wcp.common import InputError, log, nearest_hint
from wcp.io import cells, folders, sheets, tables
from wcp.io.examples import LONE_COLUMN, aligned, find_column
from wcp.io.files import require_present
from wcp.io.images import is_image
from wcp.io.labels import is_unlabeled
from wcp.io.numbers import settled
from wcp.io.sheets import Answers

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Sources = Sequence["Source"]
Xy = tuple[pd.DataFrame, pd.Series]

_USUAL_TARGETS = ("label", "labels", "class", "target", "y")
_SPLIT_NAMES = {"train", "test", "val", "valid", "validation", *folders.UNLABELED_FOLDERS}


@dataclass
class Source:
    """A table as the user has it, and the folder that its image paths start from."""

    path: Path
    file: tables.TableFile
    root: Path
    is_folder: bool = False
    decimal_mark: str | None = None  # for a fit: the one that usually goes with its separator

    @property
    def table(self) -> pd.DataFrame:
        return self.file.table

    @property
    def is_sheet(self) -> bool:
        return sheets.ROW_KEY in self.table

    def target(self, name: str | None) -> str:
        """The column called `name`, or else the one whose name says that it holds the labels."""
        if self.is_folder:
            return "label"
        if name is not None:
            return find_column(name, self.table.columns, "target column")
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

    def labels(self, target: str) -> pd.Series:
        own = self.optional_target(target)
        return self.table[own].astype(object) if own else pd.Series(None, self.table.index, object)

    def without_labels(self, target: str) -> pd.DataFrame:
        extra = [self.optional_target(target), sheets.ROW_KEY, sheets.GUESS]
        return self.table.drop(columns=extra, errors="ignore")

    def examples(self, target: str) -> pd.DataFrame:
        """The columns to learn from, with paths that work from any folder."""
        table = self.without_labels(target)
        for name in path_columns(table):
            table[name] = table[name].map(self._located, na_action="ignore")
        return table.set_axis([LONE_COLUMN], axis=1) if self.is_folder else table

    def keys(self, target: str, rows: np.ndarray | slice = slice(None)) -> list[str]:
        """What a suggestion sheet calls the `rows`."""
        examples = self.examples(target)
        pictures = path_columns(examples) + sheets.stored_images(examples)
        return sheets.row_keys(examples.iloc[rows], pictures)

    def _located(self, cell: str) -> str:
        if self.is_folder:
            return str(self.root / cell)
        path = Path(str(cell).strip().replace("\\", "/"))  # as a table made on Windows has it
        return str(path if path.exists() and not (self.root / path).exists() else self.root / path)


def path_columns(table: pd.DataFrame) -> list[str]:
    def holds_paths(column: pd.Series) -> bool:
        some = cells.sample(column.iloc[:1000], 20)
        return 0 < 0.8 * len(some) <= sum(isinstance(c, str) and is_image(c) for c in some)

    # Most columns are ruled out by their first cells, which is far quicker for a wide table.
    heads = table.iloc[:5].to_numpy(object, na_value=None).T
    hopeful = [any(cell is None or is_image(cell) for cell in head) for head in heads]
    kinds = table.dtypes[hopeful].items()
    return [name for name, kind in kinds if kind.kind == "O" and holds_paths(table[name])]


def open_source(path: Path, split: str) -> Source:
    """The data at `path`. Of a folder that holds both "train" and "test", only `split`."""
    require_present(path)
    if not path.is_dir():
        if is_image(path):
            alone = pd.DataFrame({"path": [path.name], "label": [None]})
            return Source(path, tables.Records(alone), path.parent, is_folder=True)
        return _of_tables(path, [path], split)

    entries = sorted(entry for entry in path.iterdir() if folders.is_visible(entry.name))
    parts = {entry.name.lower(): entry for entry in entries if entry.is_dir()}
    if "train" in parts and set(parts) <= _SPLIT_NAMES:
        part = parts.get(split, parts["train"])
        log.info(f"Reading {part}.")
        pools = [parts[n] for n in folders.UNLABELED_FOLDERS if n in parts and split == "train"]
        listed = folders.list_images(path, part, pools)
    else:
        listed = folders.list_images(path, path)
    if len(listed):
        return Source(path, tables.Records(listed), path, is_folder=True)
    return _open_shards(path, [e for e in entries if e.suffix.lower() in tables.SUFFIXES], split)


def _open_shards(folder: Path, files: list[Path], split: str) -> Source:
    if not files:
        raise InputError(f"{folder} holds no images and no table.")
    shards = [file for file in files if file.name.lower().startswith(split)]
    if not shards and len(files) > 1 and any(file.suffix != ".parquet" for file in files):
        raise InputError(f"{folder} holds several tables. Name one of them, such as {files[0]}.")
    shards = shards or files
    log.info(f"Reading {shards[0]}" + (f" and {len(shards) - 1} more." if shards[1:] else "."))
    return _of_tables(folder, shards, split)


def _of_tables(path: Path, paths: list[Path], split: str) -> Source:
    file, *others = files = list(map(tables.open_table, paths))
    mark = {",": ".", ";": ","}.get(getattr(file, "separator", "")) if split == "train" else None
    if others:
        file = tables.Records(pd.concat([part.table for part in files], ignore_index=True))
    return Source(path, file, paths[0].parent, decimal_mark=mark)


def gather(sources: Sources, target: str | None, mark: Any = None, need_target: bool = True) -> Xy:
    """The examples and labels of all `sources`. Suggestion sheets label rows of the others."""
    answered = [source for source in sources if source.is_sheet]
    data = [source for source in sources if not source.is_sheet]
    if not data:
        raise InputError("Name the data that this sheet came from too: wcp train DATA SHEET.")
    if answered:
        target, need_target = target or answered[0].table.columns[0], False
    name = data[0].target(target) if need_target else data[0].optional_target(target)
    name = name or target or "label"
    if target is None and need_target and not data[0].is_folder:
        log.info(f"Taking the labels from the column {name!r}.")

    first, *others = (settled(source.examples(name), source.decimal_mark) for source in data)
    X = pd.concat([first, *(_like(first, other) for other in others)], ignore_index=True)
    y = pd.concat([source.labels(name) for source in data], ignore_index=True).rename(name)
    if answers := answers_in(sources, name, mark):
        keys = _keys(data, name)
        if lost := set(answers) - set(keys):
            rows = f"{len(lost)} labeled row(s) of the sheet, such as {min(lost)},"
            raise InputError(f"{rows} are not in the data. Was it changed after `wcp suggest`?")
        y = y.mask(keys.isin(answers), keys.map(pd.Series(answers, dtype=object)))
    return X, y


def answers_in(sources: Sources, target: str, mark: str | None) -> Answers:
    """The labels that were filled in on the suggestion sheets among `sources`."""
    answers: Answers = {}
    for sheet in (source for source in sources if source.is_sheet):
        given = sheet.table[sheet.target(target)]
        filled = ~is_unlabeled(given, mark)
        keys = cells.as_text(sheet.table[sheets.ROW_KEY]).fillna("a blank key")
        answers.update(zip(keys[filled], given[filled], strict=True))
    return answers


def with_answers(labels: pd.Series, sources: Sources, answers: Answers, mark: Any) -> pd.Series:
    """The `labels` of `sources`, with earlier `answers` in place of blanks."""
    if not answers:
        return labels
    found = _keys(sources, str(labels.name)).map(pd.Series(answers, dtype=object))
    return labels.mask(is_unlabeled(labels, mark) & found.notna(), found)


def _keys(sources: Sources, target: str) -> pd.Series:
    return pd.Series([key for s in sources if not s.is_sheet for key in s.keys(target)])


def _like(first: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    if LONE_COLUMN in (*first, *other) and path_columns(first) and path_columns(other):
        return other[path_columns(other)[:1]].set_axis(path_columns(first)[:1], axis=1)
    return aligned(other, first.columns)


def open_sources(paths: Paths, split: str) -> list[Source]:
    every = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [open_source(Path(path), split) for path in every]


def read(path: Paths, target: str | None = None, split: str = "train") -> Xy:
    """`X, y` from a table file or a folder, read as the command reads it.

    In a list, more data and filled-in suggestion sheets may follow the first. Of a folder that
    holds both "train" and "test" data, `split` picks one.
    """
    return gather(open_sources(path, split), target, need_target=target is not None)
