"""The check that a file which is replaced unasked holds no data."""

from pathlib import Path

from wcp.common import InputError
from wcp.data.formats import tables
from wcp.data.images import decoding
from wcp.storage.files import real_path
from wcp.storage.guards import require_free

_DATA_SUFFIXES = (*tables.SUFFIXES, *decoding.SUFFIXES)


def require_replaceable(path: Path, may_be: str = "") -> None:
    """Allow a report or an export to be replaced, but never data or another part of a run."""
    target = real_path(path)
    if target.exists() and target.suffix.lower() in _DATA_SUFFIXES:
        raise InputError(f"{path} already exists, and is data. Name another file.")
    require_free(path, overwrite=True, may_be=may_be)
