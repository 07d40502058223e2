"""What a path holds: a table, a folder of class folders, or a folder of shards."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from wcp.data import cells, images, tables
from wcp.data.columns import find_column
from wcp.data.labels import is_unlabeled
from wcp.errors import InputError, nearest_hint
from wcp.progress import log

# Columns of a sheet from `wcp suggest`, which are not part of the data.
ROW_KEY, GUESS = "wcp_row", "wcp_guess"

_USUAL_TARGETS = ("label", "labels", "class", "target", "y")
_UNLABELED_FOLDERS = ("unlabeled", "unlabelled")
_SPLIT_NAMES = {"train", "test", "val", "valid", "validation", *_UNLABELED_FOLDERS}


@dataclass
class Source:
    """A table as the user has it, and the folder that its image paths start from."""

    table: pd.DataFrame
    root: Path
    is_folder: bool = False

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

    def examples(self, target: str | None) -> pd.DataFrame:
        """The columns to learn from, with paths that work from any folder."""
        table = self.table.drop(columns=[target, ROW_KEY, GUESS], errors="ignore")
        for name in table.columns:
            if not pd.api.types.is_numeric_dtype(table[name]) and holds_paths(table[name]):
                table[name] = table[name].map(self._located, na_action="ignore")
        return table.set_axis(["input"], axis=1) if self.is_folder else table

    def _located(self, cell: str) -> str:
        if self.is_folder:
            return str(self.root / cell)
        path = cell.strip().replace("\\", "/")  # as a table made on Windows has it
        beside = self.root / path
        return str(beside if beside.exists() or not Path(path).exists() else Path(path))

    def row_keys(self, target: str | None, rows: Sequence[int] | np.ndarray) -> list[str]:
        """Names for rows that survive sorting and a trip through a spreadsheet."""
        chosen = self.table.drop(columns=[target], errors="ignore").iloc[rows]
        return [
            "r" + hashlib.sha256("\x1f".join(map(cells.spell, row)).encode()).hexdigest()[:16]
            for row in chosen.astype(object).where(chosen.notna(), "").itertuples(index=False)
        ]


def holds_paths(column: pd.Series) -> bool:
    some = cells.sample(column.iloc[:1000], 20)
    return (
        len(some) > 0 and np.mean([isinstance(c, str) and images.is_image(c) for c in some]) >= 0.8
    )


def open_source(path: Path, split: str) -> Source:
    """The data at `path`. Of a folder that holds both "train" and "test", only `split`."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if path.is_file():
        if images.is_image(path):
            return Source(pd.DataFrame({"path": [path.name], "label": [None]}), path.parent, True)
        return Source(tables.read_table(path), path.parent)

    entries = sorted(entry for entry in path.iterdir() if _visible(entry.name))
    folders = {entry.name.lower(): entry for entry in entries if entry.is_dir()}
    if "train" in folders and set(folders) <= _SPLIT_NAMES:
        part = folders.get(split, folders["train"])
        log.info(f"Reading {part}.")
        extra = [
            folders[name] for name in _UNLABELED_FOLDERS if name in folders and split == "train"
        ]
        return _read_folder(path, part, extra)
    files = [entry for entry in entries if entry.suffix.lower() in tables.SUFFIXES]
    if not files or _image_paths(path):
        return _read_folder(path, path, [])
    shards = [file for file in files if file.name.lower().startswith(split)]
    if not shards and (len(files) > 1 and any(file.suffix != ".parquet" for file in files)):
        raise InputError(f"{path} holds several tables. Name one of them, such as {files[0]}.")
    shards = shards or files
    log.info(f"Reading {shards[0]}" + (f" and {len(shards) - 1} more." if shards[1:] else "."))
    return Source(pd.concat(map(tables.read_table, shards), ignore_index=True), path)


def _visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX", "~$"))


def _image_paths(folder: Path) -> list[Path]:
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        first_visit = (real := os.path.realpath(parent)) not in visited  # links can form a loop
        visited.add(real)
        folders[:] = sorted(filter(_visible, folders)) if first_visit else []
        found += [
            Path(parent, n) for n in names if first_visit and _visible(n) and images.is_image(n)
        ]
    return sorted(found)


def _read_folder(root: Path, classes: Path, unlabeled: list[Path]) -> Source:
    def label(path: Path) -> str | None:
        first, *rest = path.relative_to(classes).parts
        return first if rest and first.lower() not in _UNLABELED_FOLDERS else None

    rows = [(path, label(path)) for path in _image_paths(classes)]
    rows += [(path, None) for folder in unlabeled for path in _image_paths(folder)]
    if not rows:
        raise InputError(f"{classes} holds no images and no table.")
    named = [(path.relative_to(root).as_posix(), name) for path, name in rows]
    return Source(pd.DataFrame(named, columns=["path", "label"], dtype=object), root, True)


def gather(
    sources: Sequence[Source], target: str | None, mark: str | None = None, need_target: bool = True
) -> tuple[pd.DataFrame, pd.Series]:
    """The examples and labels of all `sources`. Sheets from `wcp suggest` label rows of the others."""
    sheets = [source for source in sources if ROW_KEY in source.table]
    data = [source for source in sources if ROW_KEY not in source.table]
    if not data:
        raise InputError("Name the data that this sheet came from too: wcp train DATA SHEET.")
    if target is None and sheets:
        target = sheets[0].table.columns[0]
    name = (
        (data[0].optional_target(target) or target or "label")
        if sheets or not need_target
        else data[0].target(target)
    )

    parts, labels = [], []
    for source in data:
        own = source.optional_target(name)
        part = source.examples(own)
        if parts and source.is_folder != data[0].is_folder:
            part = _as_paths_of(parts[0], part)
        elif parts:
            matched = [find_column(column, part.columns) for column in parts[0].columns]
            part = part[matched].set_axis(parts[0].columns, axis=1)
        parts.append(part)
        labels.append(source.table[own] if own else pd.Series(None, part.index, dtype=object))
    y = pd.concat([part.astype(object) for part in labels], ignore_index=True).rename(name)
    if sheets:
        keys = pd.Series(
            [key for s in data for key in s.row_keys(s.optional_target(name), range(len(s.table)))]
        )
        for sheet in sheets:
            y = _with_answers(y, keys, sheet, name, mark)
    return pd.concat(parts, ignore_index=True), y


def _as_paths_of(first: pd.DataFrame, part: pd.DataFrame) -> pd.DataFrame:
    columns = [[name for name in table if holds_paths(table[name])] for table in (first, part)]
    if not all(columns):
        raise InputError("A folder of images can only be joined with a table of image paths.")
    return part[columns[1][:1]].set_axis(columns[0][:1], axis=1)


def _with_answers(
    y: pd.Series, keys: pd.Series, sheet: Source, name: str, mark: str | None
) -> pd.Series:
    given = sheet.table[sheet.target(name)]
    filled = ~is_unlabeled(given, mark)
    answers = dict(zip(cells.as_text(sheet.table[ROW_KEY])[filled], given[filled], strict=True))
    if lost := set(answers) - set(keys):
        raise InputError(
            f"{len(lost)} labeled row(s) of the sheet, such as {min(map(str, lost))}, are not in "
            "the data. Was it changed after `wcp suggest`?"
        )
    return y.mask(keys.isin(answers), keys.map(answers))


def read(
    path: str | os.PathLike[str], target: str | None = None, split: str = "train"
) -> tuple[pd.DataFrame, pd.Series]:
    """`X, y` from a table file or a folder, read as the command reads it.

    Of a folder that holds both "train" and "test" data, `split` picks one.
    """
    return gather([open_source(Path(path), split)], target, need_target=target is not None)


def without_image_bytes(table: pd.DataFrame) -> pd.DataFrame:
    """The table for a person to read: an image stored in a cell gives way to its name or row."""
    table = table.copy(deep=False)
    for name, kind in table.dtypes.items():
        first = next(iter(table[name].iloc[:1000].dropna()), None) if kind == np.object_ else None
        if images.is_image(first) and not isinstance(first, str):
            names = [cell.get("path") if isinstance(cell, dict) else None for cell in table[name]]
            table[name] = [
                given or f"row {row + 1}" for row, given in zip(table.index, names, strict=True)
            ]
    return table


def sheet_of(sources: Sequence[Source], target: str, rows: np.ndarray) -> pd.DataFrame:
    """Some `rows` of the gathered data as the user knows them, each with its key and no label."""
    parts, first = [], 0
    for source in (source for source in sources if ROW_KEY not in source.table):
        own = rows[(rows >= first) & (rows < first + len(source.table))] - first
        label = source.optional_target(target)
        part = without_image_bytes(source.table.iloc[own]).drop(columns=[label], errors="ignore")
        parts.append(part.assign(**{ROW_KEY: source.row_keys(label, own)}).set_axis(own + first))
        first += len(source.table)
    return pd.concat(parts).loc[rows].reset_index(drop=True)
