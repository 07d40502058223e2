"""Where the paths in a table's cells lead."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wcp.storage.files import real_path


def path_in_cell(cell: Any) -> Path:
    """Read a cell as a path. A table that was made on Windows has backslashes."""
    return Path(str(cell).strip().replace("\\", "/"))


def first_folder_with(path: Path, folders: Iterable[Path]) -> Path | None:
    """Give the first of `folders` from which the relative `path` leads to a file."""
    for folder in folders:
        # Unlike `Path.exists` in Python 3.12, this bears a name that is too long.
        if os.path.exists(folder / path):  # noqa: PTH110
            return folder
    return None


def seen_from(file: Path, folder: Path) -> str:
    """Give the path that leads from beside `file` to `folder`."""
    try:
        return Path(os.path.relpath(real_path(folder), real_path(file.parent))).as_posix()
    except ValueError:  # No relative path leads to another drive.
        return real_path(folder).as_posix()
