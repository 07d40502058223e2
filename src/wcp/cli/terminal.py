"""What the commands share: printing, common options, and care for existing files."""

import logging
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

Run = Annotated[Path, typer.Argument(metavar="RUN", help="A folder written by wcp train.")]
Data = Annotated[Path, typer.Argument(metavar="DATA", help="A table, or a folder of images.")]
Target = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of labels.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already at --out.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Decides every random choice.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or mps. By default, the fastest.")]
Model = Annotated[str | None, typer.Option(metavar="MODULE:FUNCTION", help="Your own network.")]
Encoder = Annotated[
    str | None, typer.Option(help="A Hub name or folder; 'none' learns images from scratch.")
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="A column to leave out; repeatable.")
]
Unlabeled = Annotated[
    str | None, typer.Option(metavar="VALUE", help="What marks an unlabeled row, besides a blank.")
]

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def print_line(line: str = "", error: bool = False) -> None:
    """Print one line. Users' text may be in it, so control characters are spelled out."""
    shown = _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], line)
    print(shown, file=sys.stderr if error else sys.stdout, flush=True)


class Notices(logging.Handler):
    """The library's log on standard error, each line once."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (line := record.getMessage()) not in self._said:
            self._said.add(line)
            print_line(line, error=True)
