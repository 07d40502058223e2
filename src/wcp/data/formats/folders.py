"""A folder of images as a table of paths and labels."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wcp.common import log
from wcp.data.formats.class_folders import RECORD, SortRecord, fingerprint
from wcp.data.formats.errors import reading
from wcp.data.images.decoding import is_image
from wcp.data.parsing.labels import Origin


class _Photo(NamedTuple):
    path: Path
    label: str | None = None
    origin: Origin = Origin.GIVEN
    # If the photo lies where wcp predicted, this is the record that says so.
    predicted_in: Path | None = None


def is_visible(name: str) -> bool:
    """Tell whether a file or folder is the user's own, and not a hidden or a temporary one."""
    return not name.startswith((".", "__MACOSX", "~$"))


def list_images(root: Path, classes: Path, unlabeled: Sequence[Path] = ()) -> pd.DataFrame:
    """List images with their labels.

    Parameters
    ----------
    root : Path
        The folder from which the paths start.
    classes : Path
        A folder with a subfolder for each class. A photo that wcp sorted into one by its own
        prediction is unlabeled.
    unlabeled : sequence of Path
        Further folders, all of whose images are unlabeled.

    Returns
    -------
    DataFrame
        It has the columns "path", "label" and "origin".
    """
    read_record = cache(SortRecord.read)
    photos = [_label_photo(path, classes, read_record) for path in image_paths(classes)]
    photos += [_Photo(path) for folder in unlabeled for path in image_paths(folder)]
    records = [photo.predicted_in for photo in photos if photo.predicted_in]
    if records:
        log.info(
            f"{len(records):,} photos lie where wcp guessed, and count as unlabeled. "
            f"If you have checked them all, delete {records[0]}."
        )
    rows = [(p.path.relative_to(root).as_posix(), p.label, p.origin) for p in photos]
    with reading(root):
        for path, _, _ in rows:
            path.encode()  # This fails on a name in another encoding, which no table can hold.
    return pd.DataFrame(rows, columns=["path", "label", "origin"], dtype=object)


def _label_photo(path: Path, classes: Path, read_record: Callable[[Path], SortRecord]) -> _Photo:
    folder = top_folder(path, classes)
    record = read_record(classes)
    if folder and read_record(classes / folder).photos:  # A sorted folder was moved in here.
        return _label_photo(path, classes / folder, read_record)
    label = record.class_of(folder)
    if label is None or not record.photos:
        return _Photo(path, label)
    is_predicted_by_folder = record.photos.get(fingerprint(path))
    if not is_predicted_by_folder:
        return _Photo(path, label)
    if folder not in is_predicted_by_folder:
        return _Photo(path, label, Origin.CORRECTED)
    if is_predicted_by_folder[folder]:
        return _Photo(path, predicted_in=classes / RECORD)
    return _Photo(path, label, Origin.COPIED)


def top_folder(path: Path, root: Path) -> str:
    """Name the subfolder of `root` that holds `path`, or give "" if it lies directly in `root`."""
    first, *rest = path.relative_to(root).parts
    return first if rest else ""


def image_paths(folder: Path) -> list[Path]:
    """List the visible images at any depth in `folder`, in order. Links are followed."""
    paths: list[Path] = []
    visited = set()
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        real_parent = os.path.realpath(parent)
        if real_parent in visited:  # Links can form a loop.
            subfolders.clear()
            continue
        visited.add(real_parent)
        subfolders[:] = sorted(filter(is_visible, subfolders))
        paths += [Path(parent, name) for name in names if is_visible(name) and is_image(name)]
    return sorted(paths)
