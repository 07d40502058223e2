"""Copying photos into one folder per class."""

import filecmp
import itertools
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from wcp.common import InputError

_UNSAFE_IN_NAMES = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^\.')


def sort_photos(photos: Mapping, classes: Iterable[str], root: Path, overwrite: bool) -> None:
    """`photos` gives each path its class. With `overwrite`, earlier copies in another move."""
    folders = {Path(path): _folder(root, name) for path, name in photos.items()}
    misplaced = _misplaced(folders, {_folder(root, name) for name in (*classes, None)})
    if misplaced and not overwrite:
        found = f"{len(misplaced):,} of these photos are already in {root} under another class"
        remedy = "Name another folder, or pass --overwrite to move them."
        raise InputError(f"{found}, such as {misplaced[0]}. {remedy}")
    for path, folder in folders.items():
        _copy(path, folder)
    for copy in misplaced:
        copy.unlink()


def _folder(root: Path, name: str | None) -> Path:
    """A class is one folder's name, never a way out of `root`."""
    return root / _UNSAFE_IN_NAMES.sub(lambda match: f"%{ord(match[0]):02X}", name or "unlabeled")


def _misplaced(folders: dict[Path, Path], searched: set[Path]) -> list[Path]:
    """Files in the `searched` folders that have a photo's name and content, but not its class."""
    originals = {path.resolve() for path in folders}
    namesakes = defaultdict(list)
    for path in folders:
        namesakes[_family(path), path.stat().st_size].append(path)
    misplaced = []
    for copy in sorted(file for folder in searched for file in folder.glob("*")):
        if copy.is_file() and copy.resolve() not in originals:
            candidates = namesakes.get((_family(copy), copy.stat().st_size), [])
            homes = {folders[path] for path in candidates if filecmp.cmp(path, copy, shallow=False)}
            misplaced += [copy] if homes and copy.parent not in homes else []
    return misplaced


def _family(path: Path) -> str:
    """The name without any numbers that `_copy` may have added."""
    return re.sub(r"(-\d+)+$", "", path.stem)


def _copy(path: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for attempt in itertools.count(1):
        copy = folder / (path.name if attempt == 1 else f"{path.stem}-{attempt}{path.suffix}")
        if not copy.exists():
            shutil.copy2(path, copy)
            return
        if filecmp.cmp(path, copy, shallow=False):
            return
