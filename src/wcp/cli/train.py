"""wcp train"""

import ast
import json
import time as clock
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from wcp.cli import terminal
from wcp.cli.tensorboard import events_in
from wcp.cli.terminal import print_line
from wcp.common.errors import InputError
from wcp.common.options import CHECKPOINT_EVERY, seconds_in
from wcp.io.files import require_present, require_writable, write_file
from wcp.io.run_files import (
    ANSWERS,
    DESCRIPTION,
    METRICS,
    REPORT,
    WEIGHTS,
    checkpoint_files,
    discard_checkpoints,
    is_finished,
)


def train(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...",
            help="A table, or a folder of class folders. Then any more data, labeled or not, and "
            "sheets from wcp suggest.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder to write.")],
    target: terminal.Target = None,
    unlabeled: terminal.Unlabeled = None,
    ignore: terminal.Ignore = None,
    test: Annotated[Path | None, typer.Option(help="Labeled data to score in the report.")] = None,
    labels: Annotated[
        int | None, typer.Option(metavar="N", help="Hide all but N labels, as an experiment.")
    ] = None,
    encoder: terminal.Encoder = None,
    finetune: Annotated[bool, typer.Option("--finetune", help="Train the encoder itself.")] = False,
    flip: Annotated[bool, typer.Option("--flip", help="Mirrored images keep their class.")] = False,
    model: terminal.Model = None,
    method: Annotated[
        str | None, typer.Option(help="wcp, vat, supervised, …, or MODULE:CLASS.")
    ] = None,
    search: Annotated[
        str | None, typer.Option(help="shared, power, power:STEPS, random or released.")
    ] = None,
    mask: Annotated[
        str | None, typer.Option(help="Drop connections: shared, spectral or random.")
    ] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A method's setting, as in epsilon=10%."),
    ] = None,
    safeguard: Annotated[bool, typer.Option(help="Blend with a labels-only model.")] = True,
    seed: terminal.Seed = 0,
    steps: Annotated[
        int | None, typer.Option(min=1, help="By default, more for more rows.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(help="A budget in place of --steps, such as 5m.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last checkpoint.")
    ] = False,
    checkpoint_every: Annotated[float, typer.Option(metavar="SECONDS", min=0)] = CHECKPOINT_EVERY,
    overwrite: terminal.Overwrite = False,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Write its events too.")
    ] = False,
    device: terminal.Device = None,
    compile: Annotated[bool | None, typer.Option(help="By default, only where it pays.")] = None,
) -> None:
    """Learn from labeled and unlabeled data.

    Writes a run: the model, and a report on whether the unlabeled data helped.
    """
    started = clock.monotonic()
    if resume and is_finished(out) and not checkpoint_files(out):
        print_line(f"{out} is already finished.")
        return
    require_present(*data, test)
    _require_free_run(out, resume, overwrite)
    if time is not None:
        seconds_in(time)
    from wcp import WCPClassifier
    from wcp.io.labels import question_marks
    from wcp.io.sources import answers_in, gather, open_sources
    from wcp.targets.classes import Classes, draw_labels
    from wcp.training import ranks

    mark = None if unlabeled == "blank" else unlabeled
    sources = open_sources(data, "train")
    X, y = gather(sources, target, mark)
    if unlabeled is None:
        question_marks(y)
    if labels is not None:
        kept = draw_labels(Classes.fit(y.to_numpy(), mark).encode(y, mark), labels, seed)
        y = y.where(y.index.isin(kept), None)
    held_back = gather(open_sources(test, "test"), str(y.name)) if test else None
    classifier = WCPClassifier(
        method=method,
        search=_search(search),
        mask=mask,
        settings=dict(map(_setting, setting or [])),
        steps=steps,
        time=time,
        model=model,
        encoder=encoder,
        finetune=finetune,
        flip=flip,
        ignore=ignore or [],
        unlabeled=mark,
        safeguard=safeguard,
        device=device,
        compile=compile,
        checkpoints=out,
        checkpoint_every=checkpoint_every,
        random_state=seed,
    )

    with ranks.joined():
        leader = ranks.rank() == 0
        if leader and not resume:
            discard_checkpoints(out)
        ranks.agreed(0)  # no rank may read a checkpoint that the first is about to discard
        try:
            with events_in(out / "tensorboard") if tensorboard and leader else nullcontext():
                classifier.fit(X, y)
        except KeyboardInterrupt:
            hint = " Go on by adding --resume." if checkpoint_files(out) else ""
            print_line(f"Stopped.{hint}", error=True)
            raise typer.Exit(130) from None
    if leader:
        classifier.run_.sheet_labels = answers_in(sources, str(y.name), mark)
        classifier.save(out, overwrite=True)
        scores = classifier.report(out / REPORT, X, y, held_back)
        write_file(out / METRICS, "".join(f"{json.dumps(p)}\n" for p in classifier.history_))
        discard_checkpoints(out)
        print_line(classifier.evidence_.verdict())
        print_line(classifier.evidence_.decision())
        if test and scores:
            print_line(f"Test error: {scores['error']:.2%} on {scores['rows']:,} rows.")
        seconds = clock.monotonic() - started
        print_line(f"Trained {classifier.n_iter_:,} steps in {seconds:.0f} s. See {out / REPORT}.")


def _require_free_run(folder: Path, resume: bool, overwrite: bool) -> None:
    require_writable(folder)
    if overwrite or (resume and checkpoint_files(folder)):
        return
    if checkpoint_files(folder):
        raise InputError(f"{folder} holds an unfinished run. Pass --resume, or --overwrite.")
    for name in (DESCRIPTION, WEIGHTS, REPORT, METRICS, ANSWERS):
        if (folder / name).exists():
            raise InputError(
                f"{folder} already holds {name}. Name another --out, or pass --overwrite."
            )


def _search(name: str | None) -> Any:
    from wcp import PowerSearch

    kind, _, steps = (name or "").partition(":")
    return PowerSearch(int(steps)) if kind == "power" and steps.isdecimal() else name


def _setting(text: str) -> tuple[str, Any]:
    from wcp import Relative

    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"Write a setting as NAME=VALUE, not {text!r}.")
    if value.endswith("%"):
        share = float(value[:-1]) / 100
        return name, Relative(share) if name.endswith("epsilon") else share
    try:
        return name, ast.literal_eval(
            value.title() if value.lower() in ("true", "false") else value
        )
    except (ValueError, SyntaxError):
        return name, value
