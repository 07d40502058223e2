"""What a path holds: a table, a folder of class folders, or a folder of shards."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import pandas as pd

from wcp.common import InputError, log
from wcp.data.formats import folders, tables
from wcp.data.formats.class_folders import RECORD, UNLABELED_FOLDERS
from wcp.data.images.decoding import is_image
from wcp.data.parsing.cells import as_text
from wcp.data.parsing.labels import Origin
from wcp.sources.source import Source
from wcp.storage import run_files
from wcp.storage.guards import require_present

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_OpenTable = Callable[[Path], tables.TableFile]

_SPLIT_NAMES = {"train", "test", "val", "valid", "validation", *UNLABELED_FOLDERS}
# This is the decimal mark that usually goes with a separator.
_DECIMAL_MARKS = {",": ".", ";": ","}
# So many rows are compared to see whether one table is a copy of another.
_ROWS_COMPARED = 200


def as_paths(paths: Paths) -> list[Path]:
    """Give one path, or several, as a list."""
    if isinstance(paths, str | os.PathLike):
        return [Path(paths)]
    return [Path(path) for path in paths]


def open_sources(
    paths: Paths, split: str, encoding: str | None = None, sheet: str | None = None
) -> list[Source]:
    """Open the data at each path. Of a folder with both "train" and "test", take only `split`."""
    open_table = cache(partial(tables.open_table, encoding=encoding, sheet=sheet))
    sources = [_open_path(path, split, open_table) for path in as_paths(paths)]
    for source in sources:
        # Predictions may have been moved away from their photos.
        if source.is_predictions:
            source.other_roots = [other.root for other in sources]
    return sources


def _open_path(path: Path, split: str, open_table: _OpenTable) -> Source:
    require_present(path)
    if path.is_dir():
        return _open_folder(path, split, open_table)
    if is_image(path):
        columns = {"path": [path.name], "label": [None], "origin": [Origin.GIVEN]}
        return _image_source(path, pd.DataFrame(columns, dtype=object), root=path.parent)
    return _table_source(path, [open_table(path)], root=path.parent, split=split)


def _open_folder(folder: Path, split: str, open_table: _OpenTable) -> Source:
    entries = sorted(entry for entry in folder.iterdir() if folders.is_visible(entry.name))
    images = _list_images(folder, entries, split)
    if len(images):
        return _image_source(folder, images, root=folder)
    files = [entry for entry in entries if _is_table(entry)]
    if not files:
        raise InputError(f"{folder} holds no images and no table.")
    return _open_shards(folder, files, split, open_table)


def _list_images(folder: Path, entries: list[Path], split: str) -> pd.DataFrame:
    subfolders = {entry.name.lower(): entry for entry in entries if entry.is_dir()}
    named_as_splits = "train" in subfolders and set(subfolders) <= _SPLIT_NAMES
    # In a folder that wcp sorted, "train" is a class.
    if not named_as_splits or (folder / RECORD).exists():
        return folders.list_images(folder, folder)
    part = subfolders.get(split, subfolders["train"])
    log.info(f"Reading {part}.")
    pools = []
    if split == "train":
        pools = [subfolders[name] for name in UNLABELED_FOLDERS if name in subfolders]
    return folders.list_images(folder, part, pools)


def _is_table(file: Path) -> bool:
    """Tell whether a file is a table, and no part of a run or of an export."""
    if file.suffix.lower() not in tables.SUFFIXES:
        return False
    return not run_files.is_ours(file) and ".onnx." not in file.name


def _open_shards(folder: Path, files: list[Path], split: str, open_table: _OpenTable) -> Source:
    """Open the `files` that are named for `split`, or else all, but none that wcp wrote."""
    named = [file for file in files if file.name.lower().startswith(split)]
    outputs = [file for file in named if _is_output(file, files, open_table)]
    shards = [file for file in named if file not in outputs]
    if not shards:
        outputs = [file for file in files if _is_output(file, files, open_table)]
        shards = [file for file in files if file not in outputs] or files
        if len(shards) > 1 and any(file.suffix != ".parquet" for file in shards):
            raise InputError(
                f"{folder} holds several tables. Name one of them, such as {shards[0]}."
            )
    more = f" and {len(shards) - 1} more" if len(shards) > 1 else ""
    log.info(f"Reading {shards[0]}{more}.")
    source = _table_source(folder, [open_table(file) for file in shards], root=folder, split=split)
    source.shards = [file for file in files if file in shards or file not in outputs]
    return source


def _is_output(file: Path, neighbours: list[Path], open_table: _OpenTable) -> bool:
    """Tell whether `file` is a sheet, predictions, or a filled copy named after its original."""
    source = Source(file, open_table(file), root=file.parent)
    if source.is_sheet or source.is_predictions:
        return True
    originals = [
        other
        for other in neighbours
        if other.stem != file.stem and file.stem.startswith(other.stem)
    ]
    return any(_is_filled_copy(source.table, open_table(other).table) for other in originals)


def _is_filled_copy(table: pd.DataFrame, original: pd.DataFrame) -> bool:
    """Tell whether `table` has the columns of `original`, with at most one of them changed."""
    if len(table) != len(original) or not set(original) <= set(table):
        return False
    table = table.head(_ROWS_COMPARED)
    original = original.head(_ROWS_COMPARED)
    is_same = [as_text(table[name]).equals(as_text(original[name])) for name in original]
    return any(is_same) and is_same.count(False) <= 1


def _image_source(path: Path, images: pd.DataFrame, root: Path) -> Source:
    return Source(path, tables.Records(images[["path", "label"]]), root, origins=images.origin)


def _table_source(path: Path, files: list[tables.TableFile], root: Path, split: str) -> Source:
    file = files[0]
    decimal_mark = None
    if split == "train":
        decimal_mark = _DECIMAL_MARKS.get(getattr(file, "separator", ""))
    if len(files) > 1:
        file = tables.Records(pd.concat([part.table for part in files], ignore_index=True))
    return Source(path, file, root, decimal_mark=decimal_mark)
