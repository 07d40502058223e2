"""wcp train"""

import ast
import json
import os
import time as clock
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from typer import Argument, Context, Exit, Option

from wcp.cli import terminal
from wcp.cli.tensorboard import events_in
from wcp.cli.terminal import print_line
from wcp.common import InputError
from wcp.common.options import CHECKPOINT_EVERY, seconds_in
from wcp.storage import run_files
from wcp.storage.files import together, write_file
from wcp.storage.guards import require_no_input, require_present, require_writable
from wcp.storage.run_files import (
    ANSWERS,
    FINISHED,
    LABELS,
    METRICS,
    REPORT,
    checkpoint_files,
    is_finished,
)

_DATA = "A table, or a folder of class folders. Then more data, sheets, corrections or runs."
_SETTING = "A method's setting, as in epsilon=10%."
# Options that are the estimator's arguments as they stand.
_AS_GIVEN = "method mask steps time model encoder finetune flip safeguard device compile"


def train(
    context: Context,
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
    setting: list[str] = Option([], "--set", metavar="NAME=VALUE", help=_SETTING),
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
    started = clock.monotonic()
    if resume and is_finished(out) and not checkpoint_files(out):
        print_line(f"{out} is already finished.")
        return
    require_present(*data, test)
    require_writable(out)
    if os.environ.get("RANK", "0") == "0":
        context.with_resource(run_files.claimed(out))
    _require_free_run(
        out, resume, overwrite, [*data, *map(Path, filter(None, [test, classes and classes[:200]]))]
    )
    if time is not None:
        seconds_in(time)
    from wcp.annotations.store import LabelStore
    from wcp.data.formats.class_lists import read_classes
    from wcp.sources.merging import merge_sources
    from wcp.sources.opening import open_sources
    from wcp.sources.reading import apart, read_with
    from wcp.training import ranks
    from wcp.training.memory import keep_freed_memory
    from wcp.workflows.tasks import estimator_for, only_some

    keep_freed_memory()
    mark = None if unlabeled == "blank" else unlabeled
    (paths, runs), listed = apart(data), read_classes(classes, encoding) if classes else None
    sources = open_sources(paths, "train", encoding, sheet)
    reading = read_with(sources, [*runs, out], target, mark, need_target=not listed)
    answers = {key: e.label for key, e in reading.entries.items() if e.label is not None}
    run_files.require_ours(out, [ANSWERS, LABELS] if answers else [])
    X, kind = reading.data.X, task or reading.task
    estimator, y = estimator_for(reading.data, kind, listed or reading.classes or None, unlabeled)
    if labels is not None:
        y = only_some(estimator, y, labels, seed)
    tested = test and merge_sources(open_sources(test, "test", encoding, sheet), str(y.name), mark)
    estimator.set_params(**{name: context.params[name] for name in _AS_GIVEN.split()})
    estimator.set_params(search=_search(search), settings=dict(map(_setting, setting)))
    estimator.set_params(ignore=ignore or [], random_state=seed)
    estimator.set_params(checkpoints=out, checkpoint_every=checkpoint_every)

    with ranks.joined():
        leader = ranks.rank() == 0
        if leader and not resume:
            run_files.discard_checkpoints(out)
        ranks.agreed(0)  # no rank may read a checkpoint that the first is about to discard
        try:
            with events_in(out / "tensorboard") if tensorboard and leader else nullcontext():
                estimator.fit(X, y)
        except KeyboardInterrupt:
            hint = " Go on by adding --resume." if checkpoint_files(out) else ""
            print_line(f"Stopped.{hint}", error=True)
            raise Exit(130) from None
    if leader:
        estimator.run_.sheet_labels = answers
        if reading.new:
            store = LabelStore(out, str(y.name))
            store.add(reading.new)
            store.remember(column=str(y.name), columns=list(X))
        with together():
            scores = estimator.report(out / REPORT, X, y, (tested.X, tested.y) if tested else None)
            write_file(out / METRICS, "".join(f"{json.dumps(p)}\n" for p in estimator.history_))
            estimator.save(out, overwrite=True)
        run_files.discard_checkpoints(out)
        _tell(estimator.evidence_, scores if test else None)
        seconds = clock.monotonic() - started
        print_line(f"Trained {estimator.n_iter_:,} steps in {seconds:.0f} s. See {out / REPORT}.")


def _tell(evidence: Any, tested: dict | None) -> None:
    print_line(evidence.verdict())
    print_line(evidence.decision())
    if advice := evidence.advice():
        print_line(advice if evidence.labels_pay else f"{advice} `wcp audit` checks the result.")
    if tested:
        print_line(
            f"Test error: {evidence.spelled(tested['error'], 2)} on {tested['rows']:,} rows."
        )


def _require_free_run(folder: Path, resume: bool, overwrite: bool, inputs: list[Path]) -> None:
    for name in FINISHED:
        require_no_input(folder / name, inputs)
    run_files.require_ours(folder, (name for name in FINISHED if name != ANSWERS))
    if overwrite or (resume and checkpoint_files(folder)):
        return
    if checkpoint_files(folder):
        raise InputError(f"{folder} holds an unfinished run. Pass --resume, or --overwrite.")
    remedy = "Name another --out, or pass --overwrite."
    for name in FINISHED:
        if (folder / name).exists():
            raise InputError(f"{folder} already holds {name}. {remedy}")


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
    spelled = value.title() if value.lower() in ("true", "false") else value
    try:
        return name, ast.literal_eval(spelled)
    except (ValueError, SyntaxError):
        return name, value
