"""Checks, before the work, that an output can be written and will destroy nothing."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from wcp.common import InputError
from wcp.storage import run_files
from wcp.storage.files import real

Inputs = Iterable[Path | str]


def require_present(*paths: Path | None) -> None:
    for path in paths:
        if path is not None and not path.exists():
            raise InputError(f"There is no file or folder {path}.")


def require_free(path: Path, overwrite: bool, inputs: Inputs = (), may_be: str = "") -> None:
    """`path` is none of the `inputs`, and no part of a run but the one that it `may_be`."""
    target = real(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a device or a pipe. Name a file.")
    require_no_input(path, inputs)
    for name in (target, real(path.parent) / path.name):
        if name.name != may_be and run_files.is_part_of_run(name):
            raise InputError(f"{path} is a part of the run in {name.parent}. Name another file.")
    if target.exists() and not overwrite:
        raise InputError(f"{path} already exists. Name another, or pass --overwrite.")
    require_writable(target.parent)


def code_files(encoder: object, model: object) -> Iterator[Path]:
    """The files of an encoder's folder, and of the module with the user's own network."""
    if encoder and Path(str(encoder)).is_dir():
        yield from Path(str(encoder)).rglob("*")
    if isinstance(model, str):
        yield Path(model.partition(":")[0].replace(".", "/") + ".py")


def require_no_input(path: Path, inputs: Inputs) -> None:
    if not real(path).exists():
        return
    status = real(path).stat()
    for other in inputs:
        if os.path.exists(other) and os.path.samestat(status, Path(other).stat()):  # noqa: PTH110
            raise InputError(f"{path} is an input. Write to another place.")


def require_writable(folder: Path) -> None:
    try:
        nearest = next(path for path in (real(folder), *real(folder).parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def require_outside(root: Path, data: Path) -> None:
    if real(root).is_relative_to(real(data)):
        harm = "where the next training would take the copies for labeled photos"
        raise InputError(f"{root} lies in {data}, {harm}. Sort into a folder outside it.")
    require_writable(root)
