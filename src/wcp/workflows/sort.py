"""Copying photos into one folder per class, without undoing what a person did there."""

import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wcp.common import InputError, log
from wcp.data.formats.class_folders import SortRecord, fingerprint
from wcp.data.formats.folders import image_paths, top_folder
from wcp.storage.files import real_path, remove_file, replacing


class Photo(NamedTuple):
    """A photo's file and its class, which is None if it has none."""

    path: Path
    label: str | None
    is_predicted: bool


@dataclass
class _Plan:
    """What a sort is going to do."""

    # These are the new entries for `SortRecord.photos`.
    placements: dict[str, dict[str, bool]] = field(default_factory=dict)
    # Each is a photo and the folder to copy it into.
    copies: list[tuple[Path, Path]] = field(default_factory=list)
    # wcp put these copies under a class that is no longer theirs.
    stale: list[Path] = field(default_factory=list)
    # A person put so many photos under another class.
    left_elsewhere: int = 0


def sort_photos(photos: Sequence[Photo], classes: Iterable[str], root: Path, move: bool) -> None:
    """Copy each photo into the folder of its class under `root`.

    With `move`, a copy that still lies where wcp put it follows its photo to another class.
    Without, such a copy is an error.
    """
    record = SortRecord.read(root)
    labels = dict.fromkeys([*classes, None, *(photo.label for photo in photos)])
    folders = {label: record.folder_for(label) for label in labels}
    plan = _plan(photos, folders, root, record)
    if plan.stale and not move:
        raise InputError(
            f"{len(plan.stale):,} of these photos are already in {root} under another class, such "
            f"as {plan.stale[0]}. Name another folder, or pass --overwrite to move them."
        )
    _carry_out(plan, root, record)
    if plan.left_elsewhere:
        log.info(
            f"{plan.left_elsewhere:,} photos stay under another class in {root}: "
            "wcp did not put them there."
        )


def _plan(
    photos: Sequence[Photo], folders: Mapping[str | None, str], root: Path, record: SortRecord
) -> _Plan:
    by_fingerprint = defaultdict(list)
    for photo in photos:
        by_fingerprint[fingerprint(photo.path)].append(photo)
    existing = _existing_files(root, photos)
    originals = {real_path(photo.path) for photo in photos}
    class_folders = set(folders.values())

    plan = _Plan()
    for key, identical in by_fingerprint.items():
        # A person's label takes precedence over a prediction.
        best = min(identical, key=lambda photo: photo.is_predicted)
        folder = folders[best.label]
        recorded_folders = set(record.photos.get(key, {}))
        folder_of = {path: top_folder(path, root) for path in existing[key]}
        current_folders = set(folder_of.values())
        copies = [
            path for path in folder_of if real_path(path) not in originals and not path.is_symlink()
        ]
        our_copies = [path for path in copies if folder_of[path] in recorded_folders]

        put_in_class_by_person = (current_folders - recorded_folders) & class_folders
        moved_by_person = recorded_folders and copies and not our_copies
        if put_in_class_by_person or moved_by_person:
            if folder not in current_folders:
                plan.left_elsewhere += 1
            continue

        plan.placements[key] = {folder: best.is_predicted}
        plan.stale += [path for path in our_copies if folder_of[path] != folder]
        if folder not in current_folders:
            by_name = {photo.path.name: photo.path for photo in identical}
            plan.copies += [(path, root / folder) for path in by_name.values()]
    return plan


def _existing_files(root: Path, photos: Sequence[Photo]) -> dict[str, list[Path]]:
    """List by fingerprint the files under `root` that have the size of one of the `photos`."""
    sizes = {photo.path.stat().st_size for photo in photos}
    files = defaultdict(list)
    for path in image_paths(root):
        if path.is_file() and path.stat().st_size in sizes:
            files[fingerprint(path)].append(path)
    return files


def _carry_out(plan: _Plan, root: Path, record: SortRecord) -> None:
    # Both folders are on record during a move, so that one cut short is not taken for a correction.
    for key, placement in plan.placements.items():
        record.photos[key] = record.photos.get(key, {}) | placement
    record.write(root)
    _copy_all(plan.copies)
    for path in plan.stale:
        remove_file(path)
    record.photos |= plan.placements
    record.write(root)


def _copy_all(copies: Iterable[tuple[Path, Path]]) -> None:
    """Copy each file into its folder, with a number after its name if that name is taken."""
    clashes: Counter[Path] = Counter()
    for path, folder in copies:
        unnumbered = folder / path.name
        destination = unnumbered
        while os.path.lexists(destination):
            clashes[unnumbered] += 1
            destination = unnumbered.with_stem(f"{path.stem}-{clashes[unnumbered] + 1}")
        with replacing(destination) as draft:
            shutil.copy2(path, draft)
