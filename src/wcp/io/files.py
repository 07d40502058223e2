"""Finding files, and writing them so that a crash or a full disk never leaves half of one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wcp.common import InputError


def require_present(*paths: Path | None) -> None:
    for path in paths:
        if path is not None and not path.exists():
            raise InputError(f"There is no file or folder {path}.")


def require_free(path: Path, overwrite: bool, *inputs: Path) -> None:
    """Make sure, before the work, that writing `path` will succeed and will destroy nothing."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input. Write to another file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Name another, or pass --overwrite.")
    require_writable(path.parent)


def require_writable(folder: Path) -> None:
    try:
        nearest = next(parent for parent in (folder, *folder.absolute().parents) if parent.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def require_outside(root: Path, data: Path) -> None:
    if root.resolve().is_relative_to(data.resolve()):
        harm = "where the next training would take the copies for labeled photos"
        raise InputError(f"{root} lies in {data}, {harm}. Sort into a folder outside it.")
    require_writable(root)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{os.getpid()}-{path.name}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
