"""wcp reproduce"""

from pathlib import Path
from typing import Literal

from typer import Argument, Option

from wcp.cli.terminal import Compile, Device, Model, print_line
from wcp.common import InputError, nearest_hint
from wcp.storage.guards import require_writable

Variant = Literal["released", "paper", "shared"]


def reproduce(
    name: str = Argument(
        help="figure1, table1 to table5, vat-mnist, small-cifar, short-cifar, moons or ablation."
    ),
    out: Path = Option(metavar="DIR", help="Finished runs in it are kept, and skipped."),
    data: Path | None = Option(None, metavar="DIR", help="Parquet shards, in place of a download."),
    variant: Variant = Option("released", help="WCP's released program, its paper, or ours."),
    seeds: int = Option(10, min=1),
    steps: int | None = Option(None, min=1, help="Scale every schedule to this length."),
    width: float = Option(1.0, min=0.01, max=4, help="Scale every layer's units by this."),
    bfloat16: bool = Option(False, "--bfloat16", help="Compute in it, if the hardware can."),
    method: list[str] = Option([], help="Only this method, or add MODULE:CLASS; repeatable."),
    row: list[str] = Option([], help="Only the row with this title; repeatable."),
    labels: list[int] = Option([], min=0, help="Only this many labels, 0 for all; repeatable."),
    select: bool = Option(True, help="Choose each method's main setting on validation data."),
    model: Model = None,
    dataset: str | None = Option(None, help="cifar10, svhn, mnist or MODULE:FUNCTION."),
    device: Device = None,
    compile: Compile = None,
) -> None:
    """Run a table or figure of the papers. The results are set beside theirs."""
    require_writable(out)
    from wcp.reproduce.figures import FIGURES
    from wcp.reproduce.protocol import Conditions
    from wcp.reproduce.runner import run_table
    from wcp.reproduce.tables import TABLES
    from wcp.training.memory import keep_freed_memory
    from wcp.training.runtime import Runtime

    keep_freed_memory()
    runtime = Runtime.pick(device, compile)
    conditions = Conditions(
        out=out,
        runtime=runtime,
        seeds=seeds,
        variant=variant,
        steps=steps,
        select=select,
        folder=data,
        data_set=dataset,
        model=model,
        width=width,
        bfloat16=bfloat16,
    )
    if name in FIGURES:
        text = FIGURES[name](conditions)
    elif name in TABLES:
        text = run_table(name, conditions, methods=method, labels=labels, titles=row)
    else:
        hint = nearest_hint(name, [*FIGURES, *TABLES])
        raise InputError(f"There is no experiment {name!r}. {hint}")
    for line in text.splitlines():
        print_line(line)
    print_line(f"Wrote {out / name}.md and .json.")
