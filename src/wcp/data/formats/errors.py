"""The place where a library's failure on a user's file becomes an `InputError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from wcp.common import InputError
from wcp.data.parsing.cells import describe_bad_unicode

# Arrow raises these for cells that a format cannot hold, such as a column that changes its type.
_ARROW_ERRORS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Raise any failure in the block as an `InputError` that names the file and the cause."""
    try:
        yield
    except InputError:
        raise
    except UnicodeEncodeError as error:
        raise InputError(f"Cannot read {path}: {describe_bad_unicode(error)}.") from error
    except Exception as error:  # Each format's library has its own exceptions.
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Raise `InputError` if the block meets cells that the file at `path` cannot hold."""
    try:
        yield
    except UnicodeEncodeError as error:
        raise InputError(f"Cannot write {path}: {describe_bad_unicode(error)}.") from error
    except _ARROW_ERRORS as error:
        raise InputError(f"Cannot write {path}: {str(error).strip()}") from error
