"""Several sources as one table, in which each row and photo occurs once, with its best label."""

import difflib
from collections.abc import Sequence
from typing import Any

import pandas as pd

from wcp.common import InputError, log
from wcp.data import own_columns as own
from wcp.data.examples import LONE_COLUMN, select_columns
from wcp.data.parsing.labels import Origin
from wcp.data.parsing.numbers import disambiguate_numbers
from wcp.data.photo_columns import has_image_placeholders, path_columns
from wcp.sources.merged_data import MergedData, best_matches
from wcp.sources.repeated_photos import drop_repeated_photos
from wcp.sources.source import Source

# A target's name that is this similar to a column's is taken for a typo, not for a new column.
_TYPO_SIMILARITY = 0.8


def merge_sources(
    sources: Sequence[Source], target: str | None, mark: Any = None, need_target: bool = True
) -> MergedData:
    """Stack the rows of the data, and label them with what people entered in wcp's files.

    Parameters
    ----------
    sources : sequence of Source
        Data, sheets and predictions. Of two annotations for one row, the later source's wins.
    target : str or None
        The column of labels. By default it is told from the sheets or from its name.
    mark : object, optional
        The label that marks an unlabeled row, as a blank does.
    need_target : bool, default True
        Whether it is an error that the data has no column of labels.
    """
    data_sources = [source for source in sources if not source.is_sheet]
    if not data_sources:
        raise InputError("Name the data that this sheet came from too: wcp train DATA SHEET.")
    target = _target_name(sources, target, need_target)

    # Until the last step, a row is dropped by taking it out of the `locations` alone.
    data = _stack_labels(data_sources, target, mark)
    _drop_predicted_rows(data, data_sources)
    for source in sources:
        _take_annotations(data, source, mark)
    data.X = _stack_examples(data.locations, target)
    drop_repeated_photos(data)
    return _remaining_rows(data)


def _target_name(sources: Sequence[Source], target: str | None, needed: bool) -> str:
    """Name the column of labels, which need not be in the data."""
    sheets = [source for source in sources if source.is_sheet]
    data_sources = [source for source in sources if not source.is_sheet]
    predictions = [source for source in data_sources if source.has_checks]
    first = data_sources[0]
    # Corrections of predictions count in any case, and the predictions themselves never do.
    if target == own.PREDICTION and predictions and not first.optional_target(target):
        target = None
    if sheets and not target:
        target = sheets[0].table.columns[0]

    searched = data_sources if predictions else [first]
    for source in searched:
        if name := source.optional_target(target):
            if target is None and needed and not first.is_folder:
                log.info(f"Taking the labels from the column {name!r}.")
            return name

    # The labels can do without a column if they are all in sheets, or are all corrections.
    only_corrections = bool(predictions) and not any(map(_had_labels, predictions))
    is_required = needed and not sheets and not only_corrections
    # After a typo, the column that was meant would be learnt from.
    if is_required or _is_typo(target, first):
        return first.target(target)  # This raises, with a hint.
    return target or "label"


def _had_labels(predictions: Source) -> bool:
    """Tell whether any row had a label when the `predictions` were written."""
    blank_seal = own.label_checksums(pd.Series([None]))[0]
    return (predictions.checks.label.dropna() != blank_seal).any()


def _is_typo(target: str | None, source: Source) -> bool:
    if not target:
        return False
    return bool(difflib.get_close_matches(target, list(source.table), cutoff=_TYPO_SIMILARITY))


def _stack_labels(sources: Sequence[Source], target: str, mark: Any) -> MergedData:
    """Give the rows of all the `sources`, as yet without their examples."""
    parts = [source.labels(target, mark) for source in sources]
    locations = [pd.DataFrame({"source": source, "row": source.table.index}) for source in sources]
    return MergedData(
        X=pd.DataFrame(),
        y=pd.concat([part.labels for part in parts], ignore_index=True).rename(target),
        origins=pd.concat([part.origins for part in parts], ignore_index=True),
        locations=pd.concat(locations, ignore_index=True),
    )


def _drop_predicted_rows(data: MergedData, sources: Sequence[Source]) -> None:
    """Drop the rows of predictions that repeat other data. Their other rows are more data."""
    originals = [source for source in sources if not source.is_predictions]
    for source in sources:
        if not source.is_predictions:
            continue
        if not source.has_checks and data.target != own.PREDICTION:
            log.warning(
                f"{source.path} has no {own.CHECK!r}, so edits of {own.PREDICTION!r} do not show. "
                f"Only {data.target!r} holds labels."
            )
        if originals:
            _drop_copies(data, source, originals)
        originals.append(source)


def _drop_copies(data: MergedData, predictions: Source, originals: Sequence[Source]) -> None:
    """Drop the rows of `predictions` that the `originals` have, and pass their labels on."""
    locations = data.locations
    rows = locations.index[locations.source == predictions]
    keys = predictions.keys(data.target).set_axis(rows)
    candidates = locations[locations.source.isin(originals)]
    matches = best_matches(keys, candidates, data.target, predictions.key_columns(data.target))

    labeled_keys = keys[data.origins[rows].notna()].drop_duplicates()
    labeled_copies = labeled_keys.rename("key").rename_axis("copy_row").reset_index()
    pairs = matches.merge(labeled_copies)
    pairs = pairs[data.origins[pairs.merged_row].isna().to_numpy()]
    data.set_labels(pairs.merged_row, data.y[pairs.copy_row], Origin.COPIED)
    data.locations = locations.drop(rows[keys.isin(matches.key)])


def _take_annotations(data: MergedData, source: Source, mark: Any) -> None:
    annotations = source.annotations(data.target, mark)
    if not annotations:
        return
    columns = source.key_columns(data.target)
    matches = best_matches(list(annotations), data.locations, data.target, columns)
    if lost := set(annotations) - set(matches.key):
        raise InputError(
            f"{len(lost)} labeled row(s) of {source.path}, such as {min(lost)}, are not in the "
            "data. Was it changed after `wcp suggest`?"
        )
    origin = Origin.SUGGESTED if source.is_sheet else Origin.CORRECTED
    data.set_labels(matches.merged_row, [annotations[key] for key in matches.key], origin)


def _stack_examples(locations: pd.DataFrame, target: str) -> pd.DataFrame:
    """Give the examples at `locations`, in the columns of the first source."""
    rows_by_source = {
        source: group.row for source, group in locations.groupby("source", sort=False)
    }
    parts: list[pd.DataFrame] = []
    for source, rows in rows_by_source.items():
        if source.has_checks and has_image_placeholders(source.table):
            raise InputError(
                f"{source.path} lacks its images. Name the data that it came from too."
            )
        examples = source.examples(target, only_users=len(rows_by_source) > 1)
        examples = disambiguate_numbers(examples, source.decimal_mark)
        if len(rows) < len(examples):
            examples = examples.iloc[rows]
        parts.append(_with_columns_of(parts[0], examples) if parts else examples)
    X = pd.concat(parts, ignore_index=True)
    X.index = locations.index
    return X


def _with_columns_of(first: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    # A folder's photos have no column name that a table of paths could share.
    has_folder = LONE_COLUMN in first.columns or LONE_COLUMN in other.columns
    if has_folder and path_columns(first) and path_columns(other):
        return other[path_columns(other)[:1]].set_axis(path_columns(first)[:1], axis=1)
    return select_columns(other, first.columns)


def _remaining_rows(data: MergedData) -> MergedData:
    """Keep the rows that still have a location, and number them from 0."""
    rows = data.locations.index
    X = data.X.loc[rows] if len(rows) < len(data.X) else data.X
    origins = data.origins.mask(data.origins == Origin.COPIED, Origin.GIVEN)
    return MergedData(
        X=X.reset_index(drop=True),
        y=data.y[rows].reset_index(drop=True),
        origins=origins[rows].reset_index(drop=True),
        locations=data.locations.reset_index(drop=True),
    )
