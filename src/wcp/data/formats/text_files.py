"""A file's bytes as text."""

import codecs
from pathlib import Path

from bs4 import UnicodeDammit

from wcp.common import InputError

_DEFAULT_ENCODING = "windows-1252"


def read_text(path: Path, encoding: str | None, content: bytes | None = None) -> str:
    """Decode the file at `path`, or only that part of it which is given as `content`.

    Valid UTF-8 is read as UTF-8, so one `encoding` serves a user's file and wcp's own beside it.
    """
    try:
        fallback = codecs.lookup(encoding or _DEFAULT_ENCODING).name
        extends_ascii = "a".encode(fallback) == b"a"
    except (LookupError, ValueError) as error:
        raise InputError(f"There is no encoding {encoding!r}. Name one such as cp1251.") from error
    # UTF-16 with no byte order mark is often valid UTF-8 as well, so it must be tried first.
    encodings = ["utf-8", fallback] if extends_ascii else [fallback, "utf-8"]
    decoded = UnicodeDammit(content or path.read_bytes(), user_encodings=encodings)
    was_guessed = decoded.original_encoding not in (*encodings, decoded.detector.sniffed_encoding)
    if decoded.unicode_markup is None or decoded.contains_replacement_characters or was_guessed:
        raise InputError(
            f"{path} is not text in UTF-8 or {fallback}. Name its own with --encoding."
        )
    return decoded.unicode_markup
