"""Several sources as one table, in which each row and photo occurs once, with its best label."""

import difflib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wcp.annotations.row_keys import LabelsByKey
from wcp.annotations.store import Entries, Entry
from wcp.common import InputError, log
from wcp.data import own_columns as own
from wcp.data.examples import LONE_COLUMN, aligned
from wcp.data.images.decoding import digest
from wcp.data.parsing.labels import Origin, loose_key
from wcp.data.parsing.numbers import settled
from wcp.data.photo_columns import lacks_its_images, path_columns
from wcp.sources.source import Source

Sources = Sequence[Source]
_TYPO = 0.8  # the likeness from which a new column's name is taken for a slip
_TRUST = {Origin.COPIED: 1, Origin.GIVEN: 2, Origin.SUGGESTED: 3, Origin.CORRECTED: 3}


@dataclass
class MergedData:
    X: pd.DataFrame
    y: pd.Series
    origins: pd.Series  # each label's `Origin`, or None
    places: pd.DataFrame  # each row's `source`, and its `row` there

    def keys(self, rows: np.ndarray) -> pd.Series:
        keys = pd.Series(None, rows, object)
        for source, places in self.places.loc[rows].groupby("source", sort=False):
            keys[places.index] = source.keys(str(self.y.name), places.row.to_numpy()).to_numpy()
        return keys

    def find(self, keys: Sequence[str], columns: Sequence[str]) -> list[tuple[str, int]]:
        """Each key with every row that it fits. The keys were made from those `columns`."""
        found = _find(keys, self.places, str(self.y.name), columns)
        return list(zip(found.key, found.place.tolist(), strict=True))

    def recall(self, answers: LabelsByKey, columns: Sequence[str]) -> None:
        """Fill blanks with earlier `answers`."""
        self.recall_entries({k: Entry(a, Origin.SUGGESTED) for k, a in answers.items()}, columns)

    def recall_entries(self, entries: Entries, columns: Sequence[str]) -> None:
        """They fill blanks, and a correction also replaces a label that the data gives."""
        origins, taken = self.origins.to_numpy(), {}
        for key, row in self.find(
            [key for key in entries if entries[key].label is not None], columns
        ):
            corrects = entries[key].origin == Origin.CORRECTED and origins[row] == Origin.GIVEN
            if pd.isna(origins[row]) or corrects:
                taken[row] = entries[key]
        if taken:
            self.set_labels(list(taken), *map(list, zip(*taken.values(), strict=True)))

    def set_labels(self, rows: Any, labels: Any, origins: Any) -> None:
        self.y.loc[rows], self.origins.loc[rows] = np.array(labels, object), origins


def merge_sources(
    sources: Sources, target: str | None, mark: Any = None, need_target: bool = True
) -> MergedData:
    """What a person entered in wcp's files labels rows of the data. The last source named wins."""
    data = [source for source in sources if not source.is_sheet]
    if not data:
        raise InputError("Name the data that this sheet came from too: wcp train DATA SHEET.")
    name = _target_name(sources, data, target, need_target)
    y, origins = map(_joined, zip(*(source.labels(name, mark) for source in data), strict=True))
    places = _joined([pd.DataFrame({"source": s, "row": s.table.index}) for s in data])
    whole = MergedData(pd.DataFrame(), y.rename(name), origins, places)

    _drop_predicted_rows(whole, data)
    for source in sources:
        _take_answers(whole, source, mark)
    kept = {source: rows.row for source, rows in whole.places.groupby("source", sort=False)}
    for source in kept:
        if own.CHECK in source.own and lacks_its_images(source.table):
            raise InputError(
                f"{source.path} lacks its images. Name the data that it came from too."
            )
    parts = [settled(s.examples(name, len(kept) > 1), s.decimal_mark) for s in kept]
    parts = [p.iloc[r] if len(r) < len(p) else p for p, r in zip(parts, kept.values(), strict=True)]
    whole.X = _joined([parts[0], *(_like(parts[0], other) for other in parts[1:])])
    whole.X.index = whole.places.index
    _drop_repeated_photos(whole)

    rows, origins = (
        whole.places.index,
        whole.origins.mask(whole.origins == Origin.COPIED, Origin.GIVEN),
    )
    X = whole.X.loc[rows] if len(rows) < len(whole.X) else whole.X
    fields = X, whole.y[rows], origins[rows], whole.places
    return MergedData(*(part.reset_index(drop=True) for part in fields))


def _joined(parts: Sequence[Any]) -> Any:
    return pd.concat(parts, ignore_index=True)


def _target_name(sources: Sources, data: Sources, target: str | None, needed: bool) -> str:
    predicted = [source for source in data if own.CHECK in source.own]
    if target == own.PREDICTION and predicted and not data[0].optional_target(target):
        target = None  # its corrections count in any case, and its guesses never
    if sheet := next((source for source in sources if source.is_sheet), None):
        target = target or sheet.table.columns[0]
    asked = data if predicted else data[:1]
    if name := next(filter(None, (source.optional_target(target) for source in asked)), None):
        if target is None and needed and not data[0].is_folder:
            log.info(f"Taking the labels from the column {name!r}.")
        return name
    blank = own.seals(pd.Series([None]))[0]
    had_labels = any((source.checks.label.dropna() != blank).any() for source in predicted)
    if needed and not sheet and (had_labels or not predicted):
        return data[0].target(target)
    if target and difflib.get_close_matches(target, list(data[0].table), 1, _TYPO):
        return data[0].target(target)  # or the column that was meant would be learnt from
    return target or "label"


def _find(keys: Any, places: pd.DataFrame, target: str, columns: Sequence[str]) -> pd.DataFrame:
    """The `place`s that fit each `key` best."""
    keys, found = pd.Series(keys, dtype=object).drop_duplicates(), []
    for source, rows in places.groupby("source", sort=False) if len(keys) else ():
        rows = rows[["row"]].rename_axis("place").reset_index()
        found.append(source.find(keys, target, columns).merge(rows))
    if not found:
        return pd.DataFrame({"key": [], "place": np.array([], int)})
    every = _joined(found)
    return every[every.score == every.groupby("key").score.transform("max")]


def _drop_predicted_rows(whole: MergedData, data: Sources) -> None:
    """Predictions repeat the data that they were made for. Their other rows are more data."""
    name, earlier = str(whole.y.name), [source for source in data if not source.is_predictions]
    for source in (source for source in data if source.is_predictions):
        if own.CHECK not in source.own and name != own.PREDICTION:
            found = (
                f"{source.path} has no {own.CHECK!r}, so edits of {own.PREDICTION!r} do not show"
            )
            log.warning(f"{found}. Only {name!r} holds labels.")
        if earlier:
            keys = source.keys(name).set_axis(whole.places.index[whole.places.source == source])
            others = whole.places[whole.places.source.isin(earlier)]
            near_duplicates = _find(keys, others, name, list(source.without_labels(name, True)))
            labeled = keys[whole.origins[keys.index].notna()].drop_duplicates()
            pairs = near_duplicates.merge(labeled.rename("key").rename_axis("copy").reset_index())
            pairs = pairs[whole.origins[pairs.place].isna().to_numpy()]
            whole.set_labels(pairs.place, whole.y[pairs["copy"]], Origin.COPIED)
            whole.places = whole.places.drop(keys.index[keys.isin(near_duplicates.key)])
        earlier.append(source)


def _take_answers(whole: MergedData, source: Source, mark: Any) -> None:
    name = str(whole.y.name)
    if not (answers := source.answers(name, mark)):
        return
    found = _find(list(answers), whole.places, name, list(source.without_labels(name, True)))
    if lost := set(answers) - set(found.key):
        rows = f"{len(lost)} labeled row(s) of {source.path}, such as {min(lost)},"
        raise InputError(f"{rows} are not in the data. Was it changed after `wcp suggest`?")
    origin = Origin.SUGGESTED if source.is_sheet else Origin.CORRECTED
    whole.set_labels(found.place, [answers[key] for key in found.key], origin)


def _drop_repeated_photos(whole: MergedData) -> None:
    """A folder's photo gives way to another row with the same one, which gets the best label."""
    in_folder = whole.places.source.isin([s for s in whole.places.source.unique() if s.is_folder])
    if not in_folder.any() or not (names := path_columns(whole.X)):
        return
    paths = whole.X[names[0]].dropna()
    sizes = paths.map(lambda path: Path(path).stat().st_size if os.path.isfile(path) else 0)  # noqa: PTH113
    contents = paths[sizes.duplicated(keep=False) & (sizes > 0)].map(digest)
    contents, dropped, disputed = contents[contents.duplicated(keep=False)], [], []
    for rows in contents.groupby(contents).groups.values():
        first = min(rows, key=in_folder.get)
        if not (repeats := [row for row in rows if row != first and in_folder[row]]):
            continue
        trust = {row: _TRUST.get(whole.origins[row], 0) for row in (first, *repeats)}
        best = [row for row in trust if trust[row] == max(trust.values())]
        if len({loose_key(whole.y[row]) for row in best if trust[row]}) > 1:
            disputed.append(" and ".join(paths[best]))
            whole.y[first] = whole.origins[first] = None
        else:
            whole.y[first], whole.origins[first] = whole.y[best[0]], whole.origins[best[0]]
        dropped += repeats
    if dropped:
        log.info(f"{len(dropped):,} photos are copies of others, and count once.")
        whole.places = whole.places.drop(dropped)
    if disputed:
        found = f"{len(disputed):,} photos lie under two classes, such as {disputed[0]}"
        log.warning(f"{found}. They count as unlabeled.")


def _like(first: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    if LONE_COLUMN in (*first, *other) and path_columns(first) and path_columns(other):
        return other[path_columns(other)[:1]].set_axis(path_columns(first)[:1], axis=1)
    return aligned(other, first.columns)
