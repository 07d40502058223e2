"""The task and the estimator that a table's labels call for."""

from typing import Any, NamedTuple

import pandas as pd

from wcp.common import InputError
from wcp.data.parsing.labels import is_unlabeled
from wcp.estimators import ESTIMATORS, Estimator
from wcp.sources.merged_data import MergedData
from wcp.targets import TARGETS, draw_labels
from wcp.targets.detection import check_usual_marks, choose_kind


class PreparedTask(NamedTuple):
    """A key of `TARGETS`, an unfitted estimator for it, and the labels to fit that to."""

    task: str
    estimator: Estimator
    labels: pd.Series


def unlabeled_mark(option: str | None) -> str | None:
    """Give the mark that `--unlabeled` names. "blank" says that only blanks are unlabeled."""
    return None if option == "blank" else option


def prepare_task(
    data: MergedData, task: str | None, listed: dict[str, str] | None, unlabeled: str | None
) -> PreparedTask:
    """Make the estimator for `task`, or for the task that the labels look like.

    `listed` has the classes that the user named, and `unlabeled` is as the command takes it.
    """
    mark = unlabeled_mark(unlabeled)
    if unlabeled is None:
        check_usual_marks(data.y, task)
    task = task or task_of(data, listed, mark)
    estimator = ESTIMATORS[task](unlabeled=mark)
    if listed:
        if "classes" not in estimator.get_params():
            raise InputError(f"A {task} has no classes. Leave out --classes.")
        estimator.set_params(classes=listed)
    decimal_mark = data.locations.source[0].decimal_mark
    labels = TARGETS[task].settle_spelling(data.y, data.X, decimal_mark)
    return PreparedTask(task, estimator, labels)


def task_of(data: MergedData, listed: dict[str, str] | None, mark: str | None) -> str:
    """Tell the task from the labels that are neither blank nor `mark`."""
    labels = data.y[~is_unlabeled(data.y, mark)]
    in_folders = all(source.is_folder for source in data.locations.source.unique())
    return choose_kind(labels, listed or (), in_folders)


def hide_labels(labels: pd.Series, task: str, mark: Any, keep: int, seed: int) -> pd.Series:
    """Blank all but `keep` of the labels, for an experiment."""
    groups = TARGETS[task].sampling_groups(labels.to_numpy(), mark)
    kept_rows = draw_labels(groups, keep, seed)
    return labels.where(labels.index.isin(kept_rows), None)
