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
_Opener = Callable[[Path], tables.TableFile]

_SPLIT_NAMES = {"train", "test", "val", "valid", "validation", *UNLABELED_FOLDERS}


def as_paths(paths: Paths) -> list[Path]:
    return list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))


def open_sources(
    paths: Paths, split: str, encoding: str | None = None, sheet: str | None = None
) -> list[Source]:
    """The data at each path. Of a folder that holds both "train" and "test", only `split`."""
    opener = cache(partial(tables.open_table, encoding=encoding, sheet=sheet))
    sources = [_open(path, split, opener) for path in as_paths(paths)]
    for source in sources:
        if source.is_predictions:  # they may have been moved since
            source.other_roots = [other.root for other in sources]
    return sources


def _open(path: Path, split: str, opener: _Opener) -> Source:
    require_present(path)
    if not path.is_dir():
        if is_image(path):
            alone = {"path": [path.name], "label": [None], "origin": [Origin.GIVEN]}
            return _of_images(path, pd.DataFrame(alone, dtype=object), path.parent)
        return _of_tables(path, [opener(path)], path.parent, split)

    entries = sorted(entry for entry in path.iterdir() if folders.is_visible(entry.name))
    parts = {entry.name.lower(): entry for entry in entries if entry.is_dir()}
    if "train" in parts and set(parts) <= _SPLIT_NAMES and not (path / RECORD).exists():
        part = parts.get(split, parts["train"])
        log.info(f"Reading {part}.")
        pools = [parts[n] for n in UNLABELED_FOLDERS if n in parts and split == "train"]
        listed = folders.list_images(path, part, pools)
    else:
        listed = folders.list_images(path, path)
    if len(listed):
        return _of_images(path, listed, path)
    files = [entry for entry in entries if entry.suffix.lower() in tables.SUFFIXES]
    files = [f for f in files if not run_files.is_ours(f) and ".onnx." not in f.name]
    return _open_shards(path, files, split, opener)


def _of_images(path: Path, listed: pd.DataFrame, root: Path) -> Source:
    return Source(path, tables.Records(listed[["path", "label"]]), root, listed.origin)


def _open_shards(folder: Path, files: list[Path], split: str, opener: _Opener) -> Source:
    if not files:
        raise InputError(f"{folder} holds no images and no table.")

    def is_output(file: Path) -> bool:
        source = Source(file, opener(file), folder)
        shorter = (o for o in files if o.stem != file.stem and file.stem.startswith(o.stem))
        written = source.is_sheet or source.is_predictions
        return written or any(_is_filled_copy(source.table, opener(o).table) for o in shorter)

    named = [file for file in files if file.name.lower().startswith(split)]
    outputs = list(filter(is_output, named))
    if not (shards := [file for file in named if file not in outputs]):
        outputs = list(filter(is_output, files))
        shards = [file for file in files if file not in outputs] or files
        if len(shards) > 1 and any(file.suffix != ".parquet" for file in shards):
            several = f"{folder} holds several tables"
            raise InputError(f"{several}. Name one of them, such as {shards[0]}.")
    log.info(f"Reading {shards[0]}" + (f" and {len(shards) - 1} more." if shards[1:] else "."))
    source = _of_tables(folder, list(map(opener, shards)), folder, split)
    source.tables = [file for file in files if file in shards or file not in outputs]
    return source


def _is_filled_copy(table: pd.DataFrame, other: pd.DataFrame) -> bool:
    if len(table) != len(other) or not set(other) <= set(table):
        return False
    same = [
        as_text(table[name].iloc[:200]).equals(as_text(other[name].iloc[:200])) for name in other
    ]
    return any(same) and same.count(False) <= 1


def _of_tables(path: Path, files: list[tables.TableFile], root: Path, split: str) -> Source:
    file = files[0]
    mark = {",": ".", ";": ","}.get(getattr(file, "separator", "")) if split == "train" else None
    if files[1:]:
        file = tables.Records(pd.concat([part.table for part in files], ignore_index=True))
    return Source(path, file, root, decimal_mark=mark)
