"""wcp reproduce"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from wcp.cli import terminal
from wcp.cli.terminal import print_line
from wcp.common.errors import InputError, nearest_hint
from wcp.io.files import require_writable


class Variant(StrEnum):
    released = "released"
    paper = "paper"


def reproduce(
    name: Annotated[
        str, typer.Argument(help="figure1, table1 to table5, vat-mnist, moons or ablation.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Finished runs in it are kept, and skipped.")
    ],
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Parquet shards, in place of a download.")
    ] = None,
    variant: Annotated[
        Variant, typer.Option(help="Follow WCP's released program, or the paper's text.")
    ] = Variant.released,
    seeds: Annotated[int, typer.Option(min=1)] = 10,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Scale every schedule to this length.")
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(help="Only this method, or add MODULE:CLASS; repeatable.")
    ] = None,
    labels: Annotated[
        list[int] | None, typer.Option(min=0, help="Only this many labels, 0 for all; repeatable.")
    ] = None,
    select: Annotated[
        bool, typer.Option(help="Choose each method's main setting on validation data.")
    ] = True,
    model: terminal.Model = None,
    dataset: Annotated[
        str | None, typer.Option(help="cifar10, svhn, mnist or MODULE:FUNCTION.")
    ] = None,
    device: terminal.Device = None,
) -> None:
    """Run a table or figure of the papers.

    The results are set beside theirs.
    """
    require_writable(out)
    from wcp.reproduce.figures import FIGURES
    from wcp.reproduce.protocol import Conditions
    from wcp.reproduce.runner import run_table
    from wcp.reproduce.tables import TABLES
    from wcp.training.runtime import Runtime

    conditions = Conditions(
        out, Runtime.pick(device), seeds, variant.value, steps, select, data, dataset, model
    )
    if name in FIGURES:
        text = FIGURES[name](conditions)
    elif name in TABLES:
        text = run_table(name, conditions, method or (), labels or ())
    else:
        raise InputError(
            f"There is no experiment {name!r}. {nearest_hint(name, [*FIGURES, *TABLES])}"
        )
    for line in text.splitlines():
        print_line(line)
    print_line(f"Wrote {out / name}.md and .json.")
