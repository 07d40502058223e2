"""The estimator that a table's labels call for."""

from typing import Any

import numpy as np
import pandas as pd

from wcp.common import InputError, log
from wcp.data.parsing.labels import is_unlabeled, question_marks
from wcp.data.parsing.numbers import decimal_mark, settled
from wcp.estimators import ESTIMATORS, Estimator, WCPClassifier
from wcp.sources.merging import MergedData
from wcp.targets import Classes, draw_labels
from wcp.targets.detection import kind_of

_SAID = {"number": "a number", "tags": "tags"}


def estimator_for(
    data: MergedData, task: str | None, listed: dict[str, str] | None, unlabeled: str | None
) -> tuple[Any, pd.Series]:
    """It, and the labels. `unlabeled` is as the command takes it."""
    y, mark = data.y, None if unlabeled == "blank" else unlabeled
    if unlabeled is None and task in (None, "classes"):
        question_marks(y)
    task = task or task_of(data, listed, mark)
    if task != "number":
        return ESTIMATORS[task](unlabeled=mark, classes=listed), y
    if listed:
        raise InputError("A number has no classes. Leave out --classes.")
    point = decimal_mark(y.to_frame()) or decimal_mark(data.X) or data.places.source[0].decimal_mark
    return ESTIMATORS[task](unlabeled=mark), settled(y.to_frame(), point)[y.name]


def task_of(data: MergedData, listed: dict[str, str] | None, mark: str | None) -> str:
    given = data.y[~is_unlabeled(data.y, mark)]
    in_folders = all(source.is_folder for source in data.places.source.unique())
    if in_folders or (listed and given.astype(str).isin(listed).all()):
        return "classes"
    if (task := kind_of(given)) == "classes" or (listed and task == "number"):
        return "classes"
    log.info(f"Taking {data.y.name!r} as {_SAID[task]}. `--task classes` says otherwise.")
    return task


def only_some(estimator: Estimator, y: pd.Series, count: int, seed: int) -> pd.Series:
    """All but so many labels hidden, for an experiment."""
    mark = estimator.unlabeled
    codes = np.where(is_unlabeled(y, mark), -1, 0)
    if isinstance(estimator, WCPClassifier):
        codes = Classes.fit(y.to_numpy(), mark).encode(y, mark)
    return y.where(y.index.isin(draw_labels(codes, count, seed)), None)
