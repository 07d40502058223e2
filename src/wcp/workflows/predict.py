"""A model's predictions for a file or folder, and the ways in which they go out."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from wcp.common import InputError, progress_bar
from wcp.data import own_columns as own
from wcp.data.formats.delimited import DelimitedFile
from wcp.data.formats.tables import write_changed, write_table
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import Origin
from wcp.data.parsing.numbers import decimal_mark
from wcp.data.photo_columns import path_columns, without_image_bytes
from wcp.estimators import Estimator, PathLike
from wcp.sources.merging import MergedData
from wcp.sources.opening import Paths, open_sources
from wcp.sources.source import Source
from wcp.storage.guards import require_outside
from wcp.training.runtime import Runtime
from wcp.uncertainty.novelty import NOVEL
from wcp.workflows.audit import certified
from wcp.workflows.outputs import require_output
from wcp.workflows.sort import Photo, sort_photos


class Predictions:
    """What a fitted `model` makes of the table or folder at `path`, as `wcp predict` writes it.

    `guesses` is blank below `min_confidence`, or below what the audits among the `sheets` need to
    promise a `precision`. Either also leaves `novel` rows blank. No guess replaces a label in the
    data, in the sheets and corrections that `wcp train` was given, or in `sheets`. A number gets
    an interval of ± `margin` instead. `encoding` and `sheet` are as in `wcp.read`.
    """

    def __init__(
        self,
        model: Estimator,
        path: PathLike | Source,
        min_confidence: float = 0,
        sheets: Paths = (),
        encoding: str | None = None,
        sheet: str | None = None,
        precision: float | None = None,
    ) -> None:
        if not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence must be between 0 and 1, not {min_confidence}.")
        (source,) = (
            [path] if isinstance(path, Source) else open_sources(path, "test", encoding, sheet)
        )
        self._model, self._source = model, source
        self._sheets = open_sources(sheets, "test", encoding)
        column = model.run_.target.column or "label"
        self._column = self._source.optional_target(column) or column
        self._labels, self._origins = self._source.labels(self._column, model.unlabeled)
        self._examples = self._source.examples(self._column)
        target = model.run_.target
        self._acceptance = target.acceptance(min_confidence, None)
        if precision is not None:
            self.certificate = certified(model, self._source, self._sheets, self._column, precision)
            self._acceptance = target.acceptance(min_confidence, self.certificate)
        min_confidence, self.margin = self._acceptance
        with progress_bar(model.verbose):
            answers, novelty = model.run_.assessed(
                self._examples, Runtime.pick(model.device).device
            )
        self._predictions = answers
        self.probabilities = pd.DataFrame(answers, columns=target.names, dtype=float)
        self.confidence = pd.Series(target.confidence(answers), self._labels.index, float)
        self._readable, self.novel = ~np.isnan(answers[:, 0]), pd.Series(novelty >= NOVEL)
        doubted = (self.confidence < min_confidence) | (self.novel & (min_confidence > 0))
        guesses = pd.Series(target.cells(answers), dtype=object)
        self.guesses = guesses.where(self._readable & ~doubted, None)

    def write(self, out: PathLike, probabilities: bool = False, overwrite: bool = False) -> None:
        """The data's columns, `prediction`, `confidence`, what is novel, and a check on edits."""
        require_output(Path(out), overwrite, [self._source, *self._sheets], self._model)
        write_table(self.table(out, probabilities), Path(out))

    def table(self, out: PathLike, probabilities: bool = False) -> pd.DataFrame:
        """What `write` puts in a file at `out`."""
        source, corrected = self._source, self._origins == Origin.CORRECTED
        added = {own.PREDICTION: self.guesses, **self._doubts()}
        added |= self._by_class(probabilities) | source.folders_from(Path(out))
        if self._model.run_.novelty:
            added[own.NOVEL] = self.novel
        added[own.CHECK] = self._checks(self.guesses, self._labels)
        used = [column.name for column in self._model.run_.modality.columns]
        earlier = [name for name in source.own if name not in (*used, self._column)]
        earlier = source.own if own.CHECK in source.own else earlier
        table = without_image_bytes(own.users_columns(source.whole, earlier))
        if corrected.any():  # the new predictions would replace them
            table[self._column] = self._labels
        table = table.rename(columns={name: own.GIVEN + name for name in added})
        return pd.concat([table, pd.DataFrame(added)], axis=1)

    def fill(
        self,
        out: PathLike,
        probabilities: bool = False,
        overwrite: bool = False,
        status: bool = False,
    ) -> pd.Series:
        """A copy of the table with its blank labels filled. Returns what went into those cells."""
        source = self._source
        require_output(Path(out), overwrite, [source, *self._sheets], self._model)
        known, origins = self._known
        labels = known.where(known.notna(), self.guesses)
        target = self._model.run_.target
        blank = ~target.is_labeled(target.encode(source.given(self._column), self._model.unlabeled))
        filled = labels[blank | (origins == Origin.CORRECTED) | origins.isna()]
        cells = filled
        if isinstance(source.file, DelimitedFile):
            mark = decimal_mark(source.table) or {";": ","}.get(source.file.separator, ".")
            cells = target.with_decimal_mark(filled, mark)
        renamed = own.CHECK in source.own and self._column in own.RESULTS
        column = own.GIVEN + self._column if renamed else self._column
        changes = {column: cells, **self._by_class(probabilities)}
        if status or own.STATUS in source.own:
            changes[own.STATUS] = self.status()
        if own.CHECK in source.own:  # or the filled cells would pass for corrections
            changes[own.CHECK] = self._checks(source.whole.get(own.PREDICTION, labels), labels)
        changes |= source.folders_from(Path(out))
        spelled = dict(zip(source.whole, source.file.table, strict=True))
        write_changed(source.file, {spelled.get(n, n): c for n, c in changes.items()}, Path(out))
        return filled

    def sort_into(self, folder: PathLike, overwrite: bool = False) -> int:
        """Copy the photos into class folders. Returns how many there are."""
        require_outside(Path(folder), self._source.path)
        if not self._model.run_.target.sorts_into_folders:
            raise InputError("Only classes can be folders. Write the predictions with --out.")
        if not (paths := path_columns(self._examples)):
            raise InputError("Sorting needs photos in files: a folder, or a table of paths.")
        known = self._known[0]
        names = known.where(known.notna(), self.guesses).dropna().map(format_cell)
        readable, guessed = self._examples[paths[0]][self._readable], known.isna().tolist()
        photos = [Photo(Path(path), names.get(n), guessed[n]) for n, path in readable.items()]
        sort_photos(photos, self.probabilities.columns, Path(folder), overwrite)
        return len(photos)

    def _doubts(self) -> dict[str, np.ndarray]:
        return self._model.run_.target.uncertainty_columns(self._predictions, self._acceptance)

    def _by_class(self, wanted: bool) -> dict[str, pd.Series]:
        columns = self._model.run_.target.probability_columns(self._predictions) if wanted else {}
        return {name: pd.Series(column) for name, column in columns.items()}

    def _checks(self, predictions: pd.Series, labels: pd.Series) -> pd.Series:
        """A correction is sealed as a blank, so that it stays one."""
        given = labels.mask(self._origins == Origin.CORRECTED)
        return own.checks(self._source.keys(self._column), predictions, given)

    def status(self) -> pd.Series:
        """For each row: "given" by a person, "accepted" from the model, or "undecided"."""
        guessed = np.where(self.guesses.notna(), own.ACCEPTED, "undecided")
        return pd.Series(np.where(self._known[0].notna(), "given", guessed), dtype=object)

    @cached_property
    def _known(self) -> tuple[pd.Series, pd.Series]:
        """The labels that people gave, in the classes' own spelling, or None; and their origins."""
        run, mark, column = self._model.run_, self._model.unlabeled, self._column
        places = pd.DataFrame({"source": self._source, "row": self._labels.index})
        data = MergedData(
            self._examples, self._labels.rename(column).copy(), self._origins.copy(), places
        )
        for sheet in reversed(self._sheets):
            data.recall(sheet.answers(column, mark), list(sheet.without_labels(column, True)))
        data.recall_entries(run.stored, run.modality.names)
        data.recall(run.sheet_labels, run.modality.names)
        codes = run.target.encode(data.y, mark)
        data.y = run.target.respelled(data.y, codes)
        return data.y.where(data.origins.notna() & run.target.is_labeled(codes), None), data.origins
