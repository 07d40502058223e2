"""A model's predictions for a file or folder, and the ways in which they are written."""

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
from wcp.sources.merged_data import MergedData
from wcp.sources.opening import Paths, open_sources
from wcp.sources.source import RowLabels, Source
from wcp.storage.guards import require_outside
from wcp.training.runtime import Runtime
from wcp.uncertainty.novelty import NOVEL
from wcp.workflows.audit import certify_by_audits
from wcp.workflows.outputs import require_output
from wcp.workflows.sort import Photo, sort_photos


class Predictions:
    """A fitted model's predictions for a table or a folder, as `wcp predict` writes them.

    No prediction replaces a label in the data, in the sheets and corrections that `wcp train` was
    given, or in `sheets`.

    Parameters
    ----------
    model : WCPClassifier, WCPRegressor or WCPTagger
        A fitted estimator.
    path : path-like
        A table, or a folder of photos.
    min_confidence : float, default 0
        Rows below this confidence are left blank. Above 0, novel rows are left blank too.
    sheets : path-like or sequence of path-like, default ()
        Filled-in sheets from `write_suggestions` and `write_audit`.
    encoding : str, optional
        The encoding of a text file, as in `wcp.read`.
    sheet : str, optional
        The sheet to read of a workbook.
    precision : float, optional
        The share of the accepted rows that must be right. Rows are left blank if they are novel, or
        below the confidence that the audits among the `sheets` need to promise it. A number gets
        an interval of ± `margin` instead.

    Attributes
    ----------
    guesses : pandas.Series of shape (rows,)
        Each row's predicted label, or None if the row is left blank or cannot be read.
    confidence : pandas.Series of shape (rows,)
        The probability that each predicted label is right. It is NaN for a number.
    probabilities : pandas.DataFrame of shape (rows, outputs)
        The probability of each class or tag.
    novel : pandas.Series of shape (rows,)
        Whether each row is unlike the labeled ones.
    certificate : Certificate
        The `threshold` that the audits need, and how many `rows` they have. It is only set with a
        `precision`.
    margin : float or None
        For a number with a `precision`, half the width of the intervals.

    Raises
    ------
    InputError
        If the data does not fit the model, or the audits cannot promise the `precision`.

    Examples
    --------
    >>> import pandas as pd
    >>> import wcp
    >>> weights = [3, 24, 4, 25, 5, 26, 4.5, 24.5]
    >>> labels = ["cat", "dog", "cat", "dog", "cat", "dog", None, None]
    >>> pd.DataFrame({"weight": weights, "label": labels}).to_csv("pets.csv", index=False)
    >>> model = wcp.WCPClassifier(steps=5, random_state=0).fit(*wcp.read("pets.csv"))
    >>> predictions = wcp.Predictions(model, "pets.csv")
    >>> predictions.write("predictions.csv")
    >>> predictions.fill("filled.csv").to_dict()
    {6: 'cat', 7: 'dog'}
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
        if isinstance(path, Source):
            source = path
        else:
            (source,) = open_sources(path, "test", encoding, sheet)
        self._model = model
        self._run = model.run_
        self._target = model.run_.target
        self._source = source
        self._sheets = open_sources(sheets, "test", encoding)

        column = self._target.column or "label"
        self._column = source.optional_target(column) or column
        self._labels, self._origins = source.labels(self._column, model.unlabeled)
        self._examples = source.examples(self._column)

        # This also refuses a threshold that does not suit the target, before any audit is read.
        self._acceptance = self._target.acceptance(min_confidence, certificate=None)
        if precision is not None:
            self.certificate = certify_by_audits(
                model, source, self._sheets, self._column, precision
            )
            self._acceptance = self._target.acceptance(min_confidence, self.certificate)
        self.margin = self._acceptance.margin

        with progress_bar(model.verbose):
            device = Runtime.pick(model.device).device
            predictions, novelty = self._run.assess_examples(self._examples, device)
        self._predictions = predictions
        self._readable = ~np.isnan(predictions[:, 0])
        self.probabilities = pd.DataFrame(predictions, columns=self._target.names, dtype=float)
        confidence = self._target.confidence(predictions)
        self.confidence = pd.Series(confidence, index=self._labels.index, dtype=float)
        self.novel = pd.Series(novelty >= NOVEL)
        self.guesses = self._accepted_labels()

    def write(self, out: PathLike, probabilities: bool = False, overwrite: bool = False) -> None:
        """Write the data with its predictions beside it, in the columns that `table` gives.

        Parameters
        ----------
        out : path-like
            A .csv, .tsv, .xlsx, .jsonl or .parquet file.
        probabilities : bool, default False
            Whether to add each class's probability.
        overwrite : bool, default False
            Whether to replace a file at `out`. An input is never replaced.
        """
        self._require_output(Path(out), overwrite)
        write_table(self.table(out, probabilities), Path(out))

    def table(self, out: PathLike, probabilities: bool = False) -> pd.DataFrame:
        """Give the table that `write` would write.

        Parameters
        ----------
        out : path-like
            The file that it is meant for, from which its photos must be found.
        probabilities : bool, default False
            Whether to add each class's probability.

        Returns
        -------
        pandas.DataFrame
            The data's columns, `prediction`, its `confidence` or its interval, whether the row is
            novel, and a check by which later edits show.
        """
        added = {own.PREDICTION: self.guesses}
        added |= self._target.uncertainty_columns(self._predictions, self._acceptance)
        if probabilities:
            added |= self._probability_columns()
        added |= self._source.folder_column(Path(out))
        if self._run.novelty:
            added[own.NOVEL] = self.novel
        added[own.CHECK] = self._checks(self.guesses, self._labels)

        table = self._without_earlier_results()
        # Corrections move to the labels, since the new predictions take their place.
        if (self._origins == Origin.CORRECTED).any():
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
        """Write a copy of the table with its blank labels filled.

        Parameters
        ----------
        out : path-like
            The file to write. In the table's own format, everything else stays as it was.
        probabilities : bool, default False
            Whether to add each class's probability.
        overwrite : bool, default False
            Whether to replace a file at `out`. An input is never replaced.
        status : bool, default False
            Whether to add a column with each row's `status`.

        Returns
        -------
        pandas.Series
            What went into the blank cells, by row. It is None where a cell stays blank.
        """
        source = self._source
        self._require_output(Path(out), overwrite)
        labels = self._labels_or_guesses()
        filled = labels[self._needs_filling()]

        changes = {self._column_in_file(): self._with_files_decimal_mark(filled)}
        if probabilities:
            changes |= self._probability_columns()
        if status or own.STATUS in source.own_columns:
            changes[own.STATUS] = self.status()
        # Without new checks, the filled cells would pass for corrections.
        if source.has_checks:
            changes[own.CHECK] = self._checks(source.full_table.get(own.PREDICTION, labels), labels)
        changes |= source.folder_column(Path(out))

        name_in_file = dict(zip(source.full_table, source.file.table, strict=True))
        changes = {name_in_file.get(name, name): cells for name, cells in changes.items()}
        write_changed(source.file, changes, Path(out))
        return filled

    def sort_into(self, folder: PathLike, overwrite: bool = False) -> int:
        """Copy the photos into one folder for each class.

        Parameters
        ----------
        folder : path-like
            The folder for the class folders. It must lie outside the data.
        overwrite : bool, default False
            Whether to move the copies that an earlier sort put under another class. Those that a
            person has moved stay where they are.

        Returns
        -------
        int
            The number of photos that could be read.
        """
        require_outside(Path(folder), self._source.path)
        if not self._target.sorts_into_folders:
            raise InputError("Only classes can be folders. Write the predictions with --out.")
        columns = path_columns(self._examples)
        if not columns:
            raise InputError("Sorting needs photos in files: a folder, or a table of paths.")
        paths = self._examples[columns[0]][self._readable]
        labels = self._labels_or_guesses().dropna().map(format_cell)
        is_predicted = self._known.labels.isna().tolist()
        photos = [
            Photo(Path(path), labels.get(row), is_predicted[row]) for row, path in paths.items()
        ]
        sort_photos(photos, self.probabilities.columns, Path(folder), move=overwrite)
        return len(photos)

    def status(self) -> pd.Series:
        """Tell where each row's label comes from.

        Returns
        -------
        pandas.Series of shape (rows,)
            "given" by a person, "accepted" from the model, or "undecided".
        """
        if_unlabeled = np.where(self.guesses.notna(), own.ACCEPTED, "undecided")
        return pd.Series(np.where(self._known.labels.notna(), "given", if_unlabeled), dtype=object)

    def _accepted_labels(self) -> pd.Series:
        threshold = self._acceptance.min_confidence
        rejected = self.confidence < threshold
        if threshold > 0:
            rejected |= self.novel
        labels = pd.Series(self._target.cells(self._predictions), dtype=object)
        return labels.where(self._readable & ~rejected, None)

    @cached_property
    def _known(self) -> RowLabels:
        """The labels that people gave anywhere, in the predictions' spelling, or None."""
        mark = self._model.unlabeled
        data = MergedData(
            X=self._examples,
            y=self._labels.rename(self._column).copy(),
            origins=self._origins.copy(),
            locations=pd.DataFrame({"source": self._source, "row": self._labels.index}),
        )
        # Each of these only fills what is still blank, so the latest annotations come first.
        for sheet in reversed(self._sheets):
            data.recall(sheet.annotations(self._column, mark), sheet.key_columns(self._column))
        data.recall_entries(self._run.stored, self._run.modality.names)
        data.recall(self._run.sheet_labels, self._run.modality.names)

        codes = self._target.encode(data.y, mark)
        is_known = data.origins.notna() & self._target.is_labeled(codes)
        labels = self._target.respelled(data.y, codes)
        return RowLabels(labels.where(is_known, None), data.origins)

    def _labels_or_guesses(self) -> pd.Series:
        known = self._known.labels
        return known.where(known.notna(), self.guesses)

    def _needs_filling(self) -> pd.Series:
        """Tell which cells of the file are blank, corrected since, or an earlier prediction."""
        codes = self._target.encode(self._source.label_cells(self._column), self._model.unlabeled)
        origins = self._known.origins
        return ~self._target.is_labeled(codes) | (origins == Origin.CORRECTED) | origins.isna()

    def _column_in_file(self) -> str:
        """Name the column of labels, which was renamed if one of wcp's own has its name."""
        if self._source.has_checks and self._column in own.RESULTS:
            return own.GIVEN + self._column
        return self._column

    def _with_files_decimal_mark(self, cells: pd.Series) -> pd.Series:
        file = self._source.file
        if not isinstance(file, DelimitedFile):
            return cells
        usual_mark = "," if file.separator == ";" else "."
        return self._target.with_decimal_mark(cells, decimal_mark(self._source.table) or usual_mark)

    def _without_earlier_results(self) -> pd.DataFrame:
        """Give the data without the columns of earlier predictions, and without image bytes."""
        source = self._source
        earlier = source.own_columns
        # Without checks they only look like wcp's, and those that the model uses stay.
        if not source.has_checks:
            used = {self._column, *(column.name for column in self._run.modality.columns)}
            earlier = [name for name in earlier if name not in used]
        return without_image_bytes(own.users_columns(source.full_table, earlier))

    def _probability_columns(self) -> dict[str, pd.Series]:
        columns = self._target.probability_columns(self._predictions)
        return {name: pd.Series(column) for name, column in columns.items()}

    def _checks(self, predictions: pd.Series, labels: pd.Series) -> pd.Series:
        # A correction is sealed as a blank, so that it still shows as an edit.
        given = labels.mask(self._origins == Origin.CORRECTED)
        return own.checks(self._source.keys(self._column), predictions, given)

    def _require_output(self, out: Path, overwrite: bool) -> None:
        require_output(out, overwrite, [self._source, *self._sheets], self._model)
