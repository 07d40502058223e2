"""Copying photos into one folder per class, without undoing what a person did there."""

import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from wcp.common import InputError, log
from wcp.data.formats.class_folders import SortRecord, fingerprint
from wcp.data.formats.folders import image_paths, top_folder
from wcp.storage.files import real, remove_file, replacing


class Photo(NamedTuple):
    path: Path
    label: str | None
    guessed: bool


def sort_photos(photos: Sequence[Photo], classes: Iterable[str], root: Path, move: bool) -> None:
    """With `move`, a copy that still lies where wcp put it follows its photo to another class."""
    record, alike = SortRecord.read(root), defaultdict(list)
    names = dict.fromkeys([*classes, None, *(photo.label for photo in photos)])
    folders = {name: record.folder_for(name) for name in names}
    for photo in photos:
        alike[fingerprint(photo.path)].append(photo)
    there, originals = _copies_in(root, photos), {real(photo.path) for photo in photos}

    homes, placed, wanted, stale, left = set(folders.values()), {}, [], [], 0
    for key, same in alike.items():
        known = min(same, key=lambda photo: photo.guessed)
        folder, put = folders[known.label], record.photos.get(key, {})
        places = {path: top_folder(path, root) for path in there[key]}
        copies = [path for path in places if real(path) not in originals and not path.is_symlink()]
        ours = [path for path in copies if places[path] in put]
        if (set(places.values()) - set(put)) & homes or (put and copies and not ours):
            left += folder not in places.values()
            continue
        placed[key] = {folder: known.guessed}
        stale += [path for path in ours if places[path] != folder]
        if folder not in places.values():
            wanted += [
                (path, root / folder) for path in {p.path.name: p.path for p in same}.values()
            ]
    if stale and not move:
        found = f"{len(stale):,} of these photos are already in {root} under another class"
        remedy = "Name another folder, or pass --overwrite to move them."
        raise InputError(f"{found}, such as {stale[0]}. {remedy}")

    # Both places are on record during a move, so that one cut short is not taken for a correction.
    record.photos |= {key: record.photos.get(key, {}) | new for key, new in placed.items()}
    record.write(root)
    _copy_all(wanted)
    for path in stale:
        remove_file(path)
    record.photos |= placed
    record.write(root)
    if left:
        log.info(f"{left:,} photos stay under another class in {root}: wcp did not put them there.")


def _copies_in(root: Path, photos: Sequence[Photo]) -> dict[str, list[Path]]:
    sizes, copies = {photo.path.stat().st_size for photo in photos}, defaultdict(list)
    for path in image_paths(root):
        if path.is_file() and path.stat().st_size in sizes:
            copies[fingerprint(path)].append(path)
    return copies


def _copy_all(wanted: Iterable[tuple[Path, Path]]) -> None:
    clashes: Counter[Path] = Counter()
    for path, folder in wanted:
        copy = plain = folder / path.name
        while os.path.lexists(copy):
            clashes[plain] += 1
            copy = plain.with_stem(f"{path.stem}-{clashes[plain] + 1}")
        with replacing(copy) as draft:
            shutil.copy2(path, draft)
