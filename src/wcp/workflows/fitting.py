"""The steps of `train` that follow its checks: reading, fitting and writing."""

import json
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from wcp.annotations.row_keys import LabelsByKey
from wcp.annotations.store import Entries, LabelStore
from wcp.data.formats.class_lists import read_classes
from wcp.estimators import Estimator
from wcp.sources.merging import merge_sources
from wcp.sources.opening import open_sources
from wcp.sources.reading import AnnotatedData, read_with, split_off_runs
from wcp.storage import run_files
from wcp.storage.files import transaction, write_file
from wcp.targets import Metrics
from wcp.training import ranks
from wcp.training.memory import keep_freed_memory
from wcp.workflows.method_options import parse_search, parse_settings
from wcp.workflows.tasks import hide_labels, prepare_task, unlabeled_mark
from wcp.workflows.tensorboard import writing_events
from wcp.workflows.train_options import TrainOptions, TrainResult

_LabeledTable = tuple[pd.DataFrame, pd.Series]


def fit_and_write(options: TrainOptions) -> TrainResult:
    """Train with `options` that have been checked, into a folder that has been claimed."""
    keep_freed_memory()
    listing = read_classes(options.classes, options.encoding) if options.classes else None
    annotated = _read_training_data(options, need_target=not listing)
    annotations = _labels_by_key(annotated.entries)
    if annotations:
        run_files.require_ours(options.out, [run_files.ANSWERS, run_files.LABELS])

    X = annotated.data.X
    task, estimator, y = prepare_task(
        annotated.data,
        task=options.task or annotated.task,
        listed=listing or annotated.classes or None,
        unlabeled=options.unlabeled,
    )
    if options.labels is not None:
        y = hide_labels(y, task, estimator.unlabeled, keep=options.labels, seed=options.seed)
    test = _read_test_data(options, target=str(y.name))
    _configure(estimator, options)

    with ranks.joined():
        is_leader = ranks.rank() == 0
        _fit(estimator, X, y, options, is_leader)
    if not is_leader:
        return TrainResult()

    estimator.run_.sheet_labels = annotations
    if annotated.unstored:
        store = LabelStore(options.out, str(y.name))
        store.add(annotated.unstored)
        store.remember(column=str(y.name), columns=list(X))
    metrics = _write_run(estimator, X, y, test, options.out)
    return TrainResult(
        evidence=estimator.evidence_,
        steps=estimator.n_iter_,
        test_metrics=None if test is None else metrics,
    )


def _read_training_data(options: TrainOptions, need_target: bool) -> AnnotatedData:
    paths, runs = split_off_runs(options.data)
    sources = open_sources(paths, "train", options.encoding, options.sheet)
    mark = unlabeled_mark(options.unlabeled)
    return read_with(sources, [*runs, options.out], options.target, mark, need_target)


def _read_test_data(options: TrainOptions, target: str) -> _LabeledTable | None:
    if options.test is None:
        return None
    sources = open_sources(options.test, "test", options.encoding, options.sheet)
    data = merge_sources(sources, target, unlabeled_mark(options.unlabeled))
    return data.X, data.y


def _labels_by_key(entries: Entries) -> LabelsByKey:
    return {key: entry.label for key, entry in entries.items() if entry.label is not None}


def _configure(estimator: Estimator, options: TrainOptions) -> None:
    estimator.set_params(
        method=options.method,
        search=parse_search(options.search),
        mask=options.mask,
        settings=parse_settings(options.settings),
        steps=options.steps,
        time=options.time,
        model=options.model,
        encoder=options.encoder,
        finetune=options.finetune,
        flip=options.flip,
        ignore=list(options.ignore or ()),
        safeguard=options.safeguard,
        device=options.device,
        compile=options.compile,
        checkpoints=options.out,
        checkpoint_every=options.checkpoint_every,
        random_state=options.seed,
    )


def _fit(
    estimator: Estimator, X: pd.DataFrame, y: pd.Series, options: TrainOptions, is_leader: bool
) -> None:
    if is_leader and not options.resume:
        run_files.discard_checkpoints(options.out)
    ranks.agreed(0)  # No rank may read a checkpoint that the first is about to discard.
    with ExitStack() as stack:
        if is_leader and options.tensorboard:
            stack.enter_context(writing_events(options.out / "tensorboard"))
        estimator.fit(X, y)


def _write_run(
    estimator: Estimator, X: pd.DataFrame, y: pd.Series, test: _LabeledTable | None, folder: Path
) -> Metrics | None:
    """Write all of the run's files or none, and give the metrics that its report shows."""
    history = "".join(f"{json.dumps(point)}\n" for point in estimator.history_)
    with transaction():
        metrics = estimator.report(folder / run_files.REPORT, X, y, test)
        write_file(folder / run_files.METRICS, history)
        estimator.save(folder, overwrite=True)
    run_files.discard_checkpoints(folder)
    return metrics
