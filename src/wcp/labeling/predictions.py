"""A model's predictions for a file or folder, and the ways in which they go out."""

from pathlib import Path

import pandas as pd

from wcp.common import InputError
from wcp.estimators import PathLike, WCPClassifier
from wcp.io.cells import spell
from wcp.io.files import require_free, require_outside
from wcp.io.labels import is_unlabeled
from wcp.io.sheets import without_image_bytes
from wcp.io.sources import Paths, answers_in, open_source, open_sources, path_columns, with_answers
from wcp.io.tables import write_changed, write_table
from wcp.labeling.sorting import sort_photos


class Predictions:
    """What a fitted `model` makes of the table or folder at `path`, as `wcp predict` writes it.

    `guesses` is blank below `min_confidence`. No guess replaces a label in the data, in the
    suggestion sheets that `wcp train` was given, or in `sheets`.
    """

    def __init__(
        self, model: WCPClassifier, path: PathLike, min_confidence: float = 0, sheets: Paths = ()
    ) -> None:
        if not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence must be between 0 and 1, not {min_confidence}.")
        self._model, self._source = model, open_source(Path(path), "test")
        column, self._sheets = model.run_.target.column or "label", open_sources(sheets, "test")
        self._column = self._source.optional_target(column) or column
        self._examples = self._source.examples(self._column)
        chances = model.predict_proba(self._examples)
        self.probabilities = pd.DataFrame(chances, columns=model.run_.target.names, dtype=float)
        self.confidence = pd.Series(chances.max(1), dtype=float)
        guesses = pd.Series(model.decide(chances), dtype=object)
        self.guesses = guesses.where(self.confidence >= min_confidence, None)

    def write(self, out: PathLike, probabilities: bool = False, overwrite: bool = False) -> None:
        """The data's columns, then `prediction` and `confidence`."""
        self._require_free(out, overwrite)
        added = {"prediction": self.guesses, "confidence": self.confidence.round(6)}
        added |= self._by_class(probabilities)
        table = without_image_bytes(self._source.table)
        table = table.rename(columns={name: f"given_{name}" for name in added})
        write_table(pd.concat([table, pd.DataFrame(added)], axis=1), Path(out))

    def fill(
        self, out: PathLike, probabilities: bool = False, overwrite: bool = False
    ) -> pd.Series:
        """A copy of the table with its blank labels filled. Returns what went into those cells."""
        self._require_free(out, overwrite)
        filled, added = self._for_blanks(), self._by_class(probabilities)
        write_changed(self._source.file, {self._column: filled, **added}, Path(out))
        return filled

    def sort_into(self, folder: PathLike, overwrite: bool = False) -> int:
        """Copy the photos into class folders. Returns how many there are."""
        require_outside(Path(folder), self._source.path)
        if not (paths := path_columns(self._examples)):
            raise InputError("Sorting needs photos in files: a folder, or a table of paths.")
        labels = self._source.labels(self._column).to_dict() | self._for_blanks().to_dict()
        readable = self._examples[paths[0]][self.confidence.notna()].items()
        photos = {path: None if pd.isna(labels[n]) else spell(labels[n]) for n, path in readable}
        sort_photos(photos, self.probabilities.columns, Path(folder), overwrite)
        return len(photos)

    def _require_free(self, out: PathLike, overwrite: bool) -> None:
        require_free(Path(out), overwrite, *(read.path for read in (self._source, *self._sheets)))

    def _by_class(self, wanted: bool) -> dict[str, pd.Series]:
        return dict(self.probabilities.round(6).add_prefix("probability_")) if wanted else {}

    def _for_blanks(self) -> pd.Series:
        run, mark = self._model.run_, self._model.unlabeled
        given = self._source.labels(self._column).rename(self._column)
        answers = run.sheet_labels | answers_in(self._sheets, self._column, mark)
        codes = run.target.encode(with_answers(given, [self._source], answers, mark), mark)
        known = pd.Series(codes).map(pd.Series(self._model.classes_, dtype=object))
        return known.astype(object).where(known.notna(), self.guesses)[is_unlabeled(given, mark)]
