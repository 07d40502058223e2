"""wcp train"""

from pathlib import Path
from time import monotonic

from typer import Argument, Exit, Option

from wcp.cli import terminal
from wcp.cli.terminal import print_line
from wcp.common.options import CHECKPOINT_EVERY
from wcp.storage.run_files import REPORT, checkpoint_files
from wcp.workflows import train as workflow

_DATA = "A table, or a folder of class folders. Then more data, sheets, corrections or runs."
_SETTING = "A method's setting, as in epsilon=10%."
# Shells give this exit code to a program that Ctrl-C stopped.
_INTERRUPTED = 130


def train(
    data: list[Path] = Argument(metavar="DATA...", help=_DATA),
    out: Path = Option(metavar="RUN", help="The folder to write."),
    target: terminal.Target = None,
    task: terminal.Task = None,
    classes: terminal.Classes = None,
    unlabeled: terminal.Unlabeled = None,
    ignore: terminal.Ignore = None,
    encoding: terminal.Encoding = None,
    sheet: terminal.Sheet = None,
    test: Path | None = Option(None, help="Labeled data to score in the report."),
    labels: int | None = Option(None, metavar="N", help="Hide all but N labels, as an experiment."),
    encoder: terminal.Encoder = None,
    finetune: bool = Option(False, "--finetune", help="Train the encoder itself."),
    flip: bool = Option(False, "--flip", help="Mirrored images keep their class."),
    model: terminal.Model = None,
    method: str | None = Option(None, help="wcp, vat, supervised, …, or MODULE:CLASS."),
    search: str | None = Option(None, help="shared, power, power:STEPS, random or released."),
    mask: str | None = Option(None, help="Drop connections: shared, spectral or random."),
    settings: list[str] = Option([], "--set", metavar="NAME=VALUE", help=_SETTING),
    safeguard: bool = Option(True, help="Blend with a labels-only model."),
    seed: terminal.Seed = 0,
    steps: int | None = Option(None, min=1, help="By default, more for more rows."),
    time: str | None = Option(None, help="A budget in place of --steps, such as 5m."),
    resume: bool = Option(False, "--resume", help="Go on from the last checkpoint."),
    checkpoint_every: float = Option(CHECKPOINT_EVERY, metavar="SECONDS", min=0),
    overwrite: terminal.Overwrite = False,
    tensorboard: bool = Option(False, "--tensorboard", help="Write its events too."),
    device: terminal.Device = None,
    compile: terminal.Compile = None,
) -> None:
    """Learn from labeled and unlabeled data. Writes the model, and a report on what helped."""
    started = monotonic()
    options = workflow.TrainOptions(
        data=data,
        out=out,
        target=target,
        task=task,
        classes=classes,
        unlabeled=unlabeled,
        ignore=ignore,
        encoding=encoding,
        sheet=sheet,
        test=test,
        labels=labels,
        encoder=encoder,
        finetune=finetune,
        flip=flip,
        model=model,
        method=method,
        search=search,
        mask=mask,
        settings=settings,
        safeguard=safeguard,
        seed=seed,
        steps=steps,
        time=time,
        resume=resume,
        checkpoint_every=checkpoint_every,
        overwrite=overwrite,
        tensorboard=tensorboard,
        device=device,
        compile=compile,
    )
    try:
        result = workflow.train(options)
    except KeyboardInterrupt:
        hint = " Go on by adding --resume." if checkpoint_files(out) else ""
        print_line(f"Stopped.{hint}", error=True)
        raise Exit(_INTERRUPTED) from None
    _print_result(result, out, seconds=monotonic() - started)


def _print_result(result: workflow.TrainResult, out: Path, seconds: float) -> None:
    if result.already_finished:
        print_line(f"{out} is already finished.")
    evidence = result.evidence
    if evidence is None:
        return
    print_line(evidence.verdict())
    print_line(evidence.decision())
    if advice := evidence.advice():
        print_line(advice if evidence.labels_pay else f"{advice} `wcp audit` checks the result.")
    if result.test_metrics:
        error = evidence.format_error(result.test_metrics["error"], decimals=2)
        print_line(f"Test error: {error} on {result.test_metrics['rows']:,} rows.")
    print_line(f"Trained {result.steps:,} steps in {seconds:.0f} s. See {out / REPORT}.")
