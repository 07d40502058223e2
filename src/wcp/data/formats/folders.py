"""A folder of images as a table of paths and labels."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from wcp.common import log
from wcp.data.formats.class_folders import RECORD, SortRecord, fingerprint
from wcp.data.images.decoding import is_image
from wcp.data.parsing.labels import Origin


def is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX", "~$"))


def list_images(root: Path, classes: Path, unlabeled: Sequence[Path] = ()) -> pd.DataFrame:
    """Each image's `path` from `root`, its `label`, and that label's `origin`.

    The label is the subfolder of `classes` that it lies in, unless wcp only guessed it there.
    """
    record_in, guesses = cache(SortRecord.read), []

    def labeled(path: Path, home: Path) -> tuple[str | None, Origin]:
        folder, record = top_folder(path, home), record_in(home)
        if folder and record_in(home / folder).photos:  # a sorted folder was moved in here
            return labeled(path, home / folder)
        label = record.class_of(folder)
        if label is None or not record.photos or not (put := record.photos.get(fingerprint(path))):
            return label, Origin.GIVEN
        if put.get(folder):
            guesses.append(home / RECORD)
            return None, Origin.GIVEN
        return label, Origin.COPIED if folder in put else Origin.CORRECTED

    rows = [(path, *labeled(path, classes)) for path in image_paths(classes)]
    rows += [(path, None, Origin.GIVEN) for folder in unlabeled for path in image_paths(folder)]
    if guesses:
        found = f"{len(guesses):,} photos lie where wcp guessed, and count as unlabeled"
        log.info(f"{found}. If you have checked them all, delete {guesses[0]}.")
    named = [(path.relative_to(root).as_posix(), *rest) for path, *rest in rows]
    return pd.DataFrame(named, columns=["path", "label", "origin"], dtype=object)


def top_folder(path: Path, root: Path) -> str:
    """The subfolder of `root` that holds `path`, or "" if it is loose."""
    first, *rest = path.relative_to(root).parts
    return first if rest else ""


def image_paths(folder: Path) -> list[Path]:
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # links can form a loop
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filter(is_visible, folders))
        found += [Path(parent, name) for name in names if is_visible(name) and is_image(name)]
    return sorted(found)
