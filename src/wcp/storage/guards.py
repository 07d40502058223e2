"""Checks, before the work, that an output can be written and will destroy nothing.

The command runs them before any heavy import, so this module must not need NumPy or pandas.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from wcp.common import InputError
from wcp.storage import run_files
from wcp.storage.files import real_path

Inputs = Iterable[Path | str]


def require_present(*paths: Path | None) -> None:
    """Raise `InputError` unless every path that is given exists."""
    for path in paths:
        if path is not None and not path.exists():
            raise InputError(f"There is no file or folder {path}.")


def require_free(path: Path, overwrite: bool, inputs: Inputs = (), may_be: str = "") -> None:
    """Raise `InputError` unless a file can be written at `path` without harm.

    Parameters
    ----------
    path : Path
        The file to write.
    overwrite : bool
        Whether an ordinary file that is already there may be replaced.
    inputs : iterable of Path or str
        The files that the command reads, which are never replaced.
    may_be : str
        The name of the one file of a run that `path` may be, such as its report.
    """
    target = real_path(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a device or a pipe. Name a file.")
    require_no_input(path, inputs)
    # If `path` is a link, either of its ends may lie in a run.
    link = real_path(path.parent) / path.name
    for file in (target, link):
        if file.name != may_be and run_files.is_part_of_run(file):
            raise InputError(f"{path} is a part of the run in {file.parent}. Name another file.")
    if target.exists() and not overwrite:
        raise InputError(f"{path} already exists. Name another, or pass --overwrite.")
    require_writable(target.parent)


def code_files(encoder: object, model: object) -> Iterator[Path]:
    """Yield the files of an encoder's folder, and the module that has the user's own network."""
    if encoder and Path(str(encoder)).is_dir():
        yield from Path(str(encoder)).rglob("*")
    if isinstance(model, str):
        module = model.partition(":")[0]
        yield Path(module.replace(".", "/") + ".py")


def require_no_input(path: Path, inputs: Inputs) -> None:
    """Raise `InputError` if `path` is one of the `inputs`, under any name."""
    if not real_path(path).exists():
        return
    status = real_path(path).stat()
    for other in inputs:
        if os.path.exists(other) and os.path.samestat(status, Path(other).stat()):  # noqa: PTH110
            raise InputError(f"{path} is an input. Write to another place.")


def require_writable(folder: Path) -> None:
    """Raise `InputError` unless files can be made in `folder`, which need not exist yet."""
    target = real_path(folder)
    try:
        nearest = next(path for path in (target, *target.parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def require_outside(root: Path, data: Path) -> None:
    """Raise `InputError` unless the photos in `data` can safely be sorted into `root`."""
    if real_path(root).is_relative_to(real_path(data)):
        raise InputError(
            f"{root} lies in {data}, where the next training would take the copies for labeled "
            "photos. Sort into a folder outside it."
        )
    require_writable(root)
