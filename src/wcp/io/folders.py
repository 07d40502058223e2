"""A folder of images as a table of paths and labels."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from wcp.io.images import is_image

UNLABELED_FOLDERS = ("unlabeled", "unlabelled")


def is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX", "~$"))


def list_images(root: Path, classes: Path, unlabeled: Sequence[Path] = ()) -> pd.DataFrame:
    """Paths from `root`. An image's label is the subfolder of `classes` that it lies in, if any."""

    def label(path: Path) -> str | None:
        first, *rest = path.relative_to(classes).parts
        return first if rest and first.lower() not in UNLABELED_FOLDERS else None

    rows = [(path, label(path)) for path in _image_paths(classes)]
    rows += [(path, None) for folder in unlabeled for path in _image_paths(folder)]
    named = [(path.relative_to(root).as_posix(), name) for path, name in rows]
    return pd.DataFrame(named, columns=["path", "label"], dtype=object)


def _image_paths(folder: Path) -> list[Path]:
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
