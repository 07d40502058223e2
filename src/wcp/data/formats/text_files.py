"""A file's bytes as text."""

import codecs
from pathlib import Path

from bs4 import UnicodeDammit

from wcp.common import InputError


def read_text(path: Path, encoding: str | None, piece: bytes | None = None) -> str:
    """Valid UTF-8 is UTF-8, so one `encoding` serves a user's file and wcp's own beside it."""
    try:
        other = codecs.lookup(encoding or "windows-1252").name
        wide = "a".encode(other) != b"a"  # UTF-16 with no mark is often valid UTF-8 as well
    except LookupError as error:
        raise InputError(f"There is no encoding {encoding!r}. Name one such as cp1251.") from error
    tried = [other, "utf-8"] if wide else ["utf-8", other]
    read = UnicodeDammit(piece or path.read_bytes(), user_encodings=tried)
    expected = read.original_encoding in (*tried, read.detector.sniffed_encoding)
    if read.unicode_markup is None or read.contains_replacement_characters or not expected:
        raise InputError(f"{path} is not text in UTF-8 or {other}. Name its own with --encoding.")
    return read.unicode_markup
