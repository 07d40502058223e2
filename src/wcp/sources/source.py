"""A table as the user has it: its examples, its labels, and what was entered in wcp's files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wcp.annotations import row_keys
from wcp.common import InputError, log, nearest_hint
from wcp.data import own_columns as own
from wcp.data.examples import LONE_COLUMN, find_columns, name_key
from wcp.data.formats.class_folders import RECORD
from wcp.data.formats.tables import TableFile
from wcp.data.parsing.cells import as_text, sample
from wcp.data.parsing.labels import Origin, is_list, is_unlabeled
from wcp.data.parsing.tag_cells import format_tags
from wcp.data.photo_columns import path_columns
from wcp.sources.photo_paths import first_folder_with, path_in_cell, seen_from

_USUAL_TARGETS = ("label", "labels", "class", "target", "y")
# A match by identifier scores 1 at most, so a row with the same content beats it.
_SAME_CONTENT_SCORE = 2
# So many labels are looked at to see whether they are lists of tags.
_LABELS_SAMPLED = 100


class RowLabels(NamedTuple):
    """Each row's label, and the `Origin` of that label, which is None for an unlabeled row."""

    labels: pd.Series
    origins: pd.Series


@dataclass(eq=False)
class Source:
    """One file or folder that the user named: data, a filled-in sheet, or predictions.

    Attributes
    ----------
    path : Path
        The file or folder.
    file : TableFile
        Its table. That of a folder of photos has the columns "path" and "label".
    root : Path
        The folder in which its image paths start.
    origins : pandas.Series or None
        The origins of a folder's labels. A table has None.
    decimal_mark : str or None
        For a fit, the mark that usually goes with the file's separator.
    shards : sequence of Path
        The user's tables, if it is a folder of shards.
    other_roots : sequence of Path
        The folders that are tried for an image path that leads nowhere.
    """

    path: Path
    file: TableFile
    root: Path
    origins: pd.Series | None = None
    decimal_mark: str | None = None
    shards: Sequence[Path] = ()
    other_roots: Sequence[Path] = ()
    _content_keys: dict[tuple[str, ...], pd.Series] = field(default_factory=dict)

    # Columns

    @cached_property
    def full_table(self) -> pd.DataFrame:
        """The table with wcp's own columns, which are spelled as wcp spells them."""
        names = own.header_renames(self.file.table.columns)
        return self.file.table.rename(columns=names) if names else self.file.table

    @cached_property
    def own_columns(self) -> list[str]:
        """The columns that wcp wrote, or that look as if it had."""
        return own.own_columns(self.full_table)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The user's table, without the columns that are certainly wcp's."""
        # Columns that only look like wcp's stay, since a model may have learnt from them.
        certain = [name for name in self.own_columns if self.has_checks or name in own.RESERVED]
        return own.users_columns(self.full_table, certain)

    @property
    def has_checks(self) -> bool:
        """Whether it has the column of checks, by which edits of predictions show."""
        return own.CHECK in self.own_columns

    @cached_property
    def checks(self) -> pd.DataFrame:
        """Each row's `key`, and the seals on its `prediction` and its `label`."""
        return own.read_checks(self._own_column(own.CHECK))

    @property
    def is_predictions(self) -> bool:
        """Whether `wcp predict` wrote it."""
        return self.has_checks or own.PREDICTION in self.own_columns

    @property
    def is_sheet(self) -> bool:
        """Whether it holds rows that were sent out to be labeled."""
        return own.ROW_KEY in self.own_columns and not self.is_predictions

    @property
    def is_folder(self) -> bool:
        """Whether it is a folder of photos, or the predictions for one."""
        if self.origins is not None:
            return True
        return self.has_checks and sorted(map(name_key, self.table)) == ["label", "path"]

    def target(self, name: str | None) -> str:
        """Find the column called `name`, or else one whose name says that it holds the labels."""
        if self.is_folder:
            name = "label"
        if name is not None:
            return find_columns([name], self.table.columns, "target column")[0]
        for usual_name in _USUAL_TARGETS:
            if column := self.optional_target(usual_name):
                return column
        hint = nearest_hint("label", self.table.columns)
        raise InputError(f"Say which column holds the labels, with --target. {hint}")

    def optional_target(self, name: str | None) -> str | None:
        """Find the column as `target` does, but give None if there is none."""
        try:
            return self.target(name)
        except InputError:
            return None

    def without_labels(self, target: str, only_users: bool = False) -> pd.DataFrame:
        """Drop the labels, and with `only_users` the columns that only look like wcp's."""
        dropped = [self.optional_target(target)]
        # With checks, `table` has lost wcp's columns already. Any of that name are the user's.
        if (only_users or target in self.own_columns) and not self.has_checks:
            dropped += self.own_columns
        return self.table.drop(columns=dropped, errors="ignore")

    def key_columns(self, target: str) -> list[str]:
        """Name the columns from which the keys of its rows are made."""
        return list(self.without_labels(target, only_users=True))

    def examples(self, target: str, only_users: bool = False) -> pd.DataFrame:
        """Give the columns to learn from, with image paths that work from the working folder."""
        table = self.without_labels(target, only_users)
        for name in path_columns(table):
            table[name] = self._resolved(table[name])
        return table.set_axis([LONE_COLUMN], axis=1) if self.is_folder else table

    def _own_column(self, name: str) -> pd.Series:
        if name in self.own_columns:
            return self.full_table[name].astype(object)
        return self._column_of(None)

    def _column_of(self, value: Any) -> pd.Series:
        cells = np.array([value], dtype=object).repeat(len(self.file.table))
        return pd.Series(cells, dtype=object)

    # Labels

    def label_cells(self, target: str) -> pd.Series:
        """Give the column of labels as it stands, with each list of tags as one text."""
        name = self.optional_target(target)
        cells = self.table[name].astype(object) if name else self._column_of(None)
        if any(map(is_list, sample(cells, _LABELS_SAMPLED))):
            cells = cells.map(lambda cell: format_tags(cell) if is_list(cell) else cell)
            return cells.astype(object)
        return cells

    def labels(self, target: str, mark: Any) -> RowLabels:
        """Give the labels. A corrected prediction is one, and a prediction as it was is not."""
        labels = self.label_cells(target)
        if own.STATUS in self.own_columns:
            labels = self._without_accepted_predictions(labels)
        if self.has_checks:
            labels, origins = self._with_corrections(labels, mark)
        elif self.origins is not None:
            origins = self.origins
        else:
            origins = self._column_of(Origin.SUGGESTED if self.is_sheet else Origin.GIVEN)
        return RowLabels(labels, origins.mask(is_unlabeled(labels, mark), None))

    def annotations(self, target: str, mark: Any) -> row_keys.LabelsByKey:
        """Give the labels that a person entered in a sheet, in predictions or by moving photos."""
        if not self.own_columns and self.origins is None:
            return {}
        if self.is_sheet:
            self.target(target)  # This raises, where the labels would otherwise go unread.
        labels, origins = self.labels(target, mark)
        rows = np.flatnonzero(origins.isin([Origin.SUGGESTED, Origin.CORRECTED]))
        if not len(rows):
            return {}
        return dict(zip(self.keys(target, rows), labels[rows], strict=True))

    def _without_accepted_predictions(self, labels: pd.Series) -> pd.Series:
        accepted = as_text(self.full_table[own.STATUS]).str.lower().isin([own.ACCEPTED])
        log.info(f"{accepted.sum():,} labels of {self.path} are marked as guesses, and left out.")
        return labels.mask(accepted, None)

    def _with_corrections(self, labels: pd.Series, mark: Any) -> RowLabels:
        """Take each edited prediction as a label, unless the row's label was edited too."""
        predictions = self._own_column(own.PREDICTION)
        label_edited = (own.label_checksums(labels) != self.checks.label) & ~is_unlabeled(
            labels, mark
        )
        prediction_edited = (
            (own.label_checksums(predictions) != self.checks.prediction)
            & ~is_unlabeled(predictions, mark)
            & self.checks.prediction.notna()
        )
        edited = label_edited | prediction_edited
        return RowLabels(
            labels=labels.mask(prediction_edited & ~label_edited, predictions),
            origins=self._column_of(Origin.COPIED).mask(edited, Origin.CORRECTED),
        )

    # Row keys

    def keys(self, target: str, rows: np.ndarray | slice = slice(None)) -> pd.Series:
        """Give the keys of `rows`. A row that came from one of wcp's files keeps its key."""
        stored = self._stored_keys.iloc[rows]
        if self.is_sheet or stored.notna().all():
            return stored.fillna("a blank key")
        computed = row_keys.row_keys(self.examples(target, only_users=True), rows)
        return stored.where(stored.notna(), computed)

    def find(self, keys: pd.Series, target: str, columns: Sequence[str]) -> pd.DataFrame:
        """Find the rows that fit `keys`, which were made from those `columns`.

        Returns
        -------
        pandas.DataFrame
            Each match as a `key`, a `row` and a `score`, which is higher for a better match.
        """
        examples = self.examples(target)
        missing = pd.DataFrame({"key": keys, "content": keys.str[row_keys.CONTENT]})
        matches = []
        for contents in self._possible_content_keys(examples, target, columns):
            rows = pd.DataFrame({"content": contents, "row": contents.index})
            exact = missing.merge(rows)[["key", "row"]].assign(score=_SAME_CONTENT_SCORE)
            matches.append(exact)
            missing = missing[~missing.key.isin(exact.key)]
            if missing.empty:
                return pd.concat(matches)
        matches.extend(row_keys.match_by_identifier(keys, examples))
        return pd.concat(matches)

    def _possible_content_keys(
        self, examples: pd.DataFrame, target: str, key_columns: Sequence[str]
    ) -> Iterator[pd.Series]:
        """Yield the rows' content keys for each set of columns that a key may be made from."""
        yield self._stored_keys.dropna().str[row_keys.CONTENT]
        all_columns = tuple(examples)
        users_columns = all_columns
        if self.own_columns:
            users_columns = tuple(self.examples(target, only_users=True))
        by_name_key = {name_key(name): name for name in examples}
        remaining_key_columns = tuple(
            by_name_key[key] for key in map(name_key, key_columns) if key in by_name_key
        )
        for names in dict.fromkeys([users_columns, remaining_key_columns, all_columns]):
            if not names:
                continue
            if names not in self._content_keys:
                self._content_keys[names] = row_keys.content_keys(examples[list(names)])
            yield self._content_keys[names]

    @cached_property
    def _stored_keys(self) -> pd.Series:
        if self.has_checks:
            return self.checks.key.astype(object)
        return as_text(self._own_column(own.ROW_KEY)).astype(object)

    # Files

    def files(self) -> Iterator[Path | str]:
        """Yield every file that is read for it, photos included."""
        yield self.path
        yield self.path / RECORD
        yield from self.shards
        for name in path_columns(self.table):
            yield from self._resolved(self.table[name]).dropna()

    def folder_column(self, out: Path) -> dict[str, pd.Series]:
        """Give the column that lets a file at `out` find this table's photos, if it needs one."""
        names = path_columns(self.table)
        if not names:
            return {}
        bases = self._base_folders(self.table[names[0]])
        folders = bases.map({base: seen_from(out, base) for base in bases.unique()})
        if own.FOLDER in self.own_columns or (folders != ".").any():
            return {own.FOLDER: folders}
        return {}

    def _resolved(self, paths: pd.Series) -> pd.Series:
        """Put each path's base folder before it."""
        if self.origins is not None:
            return paths.map(lambda path: str(self.root / path))
        resolved = [
            None if pd.isna(cell) else str(base / path_in_cell(cell))
            for base, cell in zip(self._base_folders(paths), paths, strict=True)
        ]
        return pd.Series(resolved, index=paths.index, dtype=object)

    def _base_folders(self, paths: pd.Series) -> pd.Series:
        stated_folders = as_text(self._own_column(own.FOLDER)).fillna("")
        bases = list(map(self._base_folder, paths, stated_folders))
        return pd.Series(bases, index=paths.index, dtype=object)

    def _base_folder(self, cell: Any, stated_folder: str) -> Path:
        """Give the first folder from which the path in `cell` leads to a file."""
        usual = self.root / stated_folder
        if self.origins is not None or pd.isna(cell):
            return usual
        path = path_in_cell(cell)
        if path.is_absolute():
            return usual
        candidates = [usual, Path(stated_folder), self.root, *self.other_roots]
        return first_folder_with(path, candidates) or usual
