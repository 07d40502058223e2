"""What the commands share: printing, and common options."""

import logging
import re
import sys
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Run = Annotated[Path, Argument(metavar="RUN", help="A folder written by wcp train.")]
Data = Annotated[Path, Argument(metavar="DATA", help="A table, or a folder of images.")]
Target = Annotated[str | None, Option(metavar="COLUMN", help="The column of labels.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already at --out.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Decides every random choice.")]
Device = Annotated[str | None, Option(help="cpu, cuda or mps. By default, the fastest.")]
Compile = Annotated[bool | None, Option(help="By default, only where it pays.")]
Model = Annotated[str | None, Option(metavar="MODULE:FUNCTION", help="Your own network.")]
Encoder = Annotated[str | None, Option(help="A Hub name or folder; 'none': images from scratch.")]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave it out; repeatable.")]
Unlabeled = Annotated[str | None, Option(metavar="VALUE", help="Marks no label, as a blank does.")]
Task = Annotated[
    Literal["classes", "number", "tags"] | None, Option(help="By default, as the labels look.")
]
Classes = Annotated[
    str | None, Option(metavar="A,B | FILE", help="Their names; texts then need no label.")
]
Encoding = Annotated[str | None, Option(help="Of text that is not UTF-8, UTF-16 or Windows-1252.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet to read of a workbook.")]

# These could move the cursor, reverse the text's direction, or fail to be encoded.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def print_line(line: str = "", error: bool = False) -> None:
    """Print one line. Users' text may be in it, so control characters are spelled out."""
    shown = _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], line)
    print(shown, file=sys.stderr if error else sys.stdout, flush=True)


class Notices(logging.Handler):
    """A handler that prints the library's log on standard error, each line only once."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._print_once = cache(print_line)

    def emit(self, record: logging.LogRecord) -> None:
        self._print_once(record.getMessage(), error=True)
