"""The full fit behind the page, and which of its predictions can be accepted."""

from dataclasses import dataclass

import numpy as np
import torch

from wcp.app.annotations import Annotations
from wcp.data.examples import take
from wcp.data.parsing.labels import Origin
from wcp.estimators import Estimator
from wcp.targets import Target
from wcp.uncertainty.certificate import Certificate
from wcp.uncertainty.evidence import Evidence

NO_AUDIT = Certificate(threshold=np.inf, rows=0, missing=None)


@dataclass
class Refit:
    """A full fit, and its predictions for a sample of the rows.

    Parameters
    ----------
    model : Estimator
        The fitted model.
    labels : dict of int to str
        The labels that it learnt from, by row.
    rows : ndarray of shape (sample,)
        The sample.
    predictions : ndarray of shape (sample, outputs)
        The model's predictions for those rows.
    novel : ndarray of bool, of shape (sample,)
        Which of them are unlike every labeled row.
    """

    model: Estimator
    labels: dict[int, str]
    rows: np.ndarray
    predictions: np.ndarray
    novel: np.ndarray

    @property
    def target(self) -> Target:
        """The model's target."""
        return self.model.run_.target

    @property
    def evidence(self) -> Evidence:
        """What the model's held-out labels showed."""
        return self.model.evidence_

    def certificate(
        self, annotations: Annotations, precision: float, device: torch.device
    ) -> Certificate:
        """Find what the audit allows. A skipped row counts as a mistake, and copies count once."""
        entries = annotations.entries
        row_by_key = {
            annotations.keys[row]: row
            for row, entry in entries.items()
            if entry.origin == Origin.AUDITED
        }
        if not row_by_key:
            return NO_AUDIT
        rows = list(row_by_key.values())
        labels = np.array([entries[row].label for row in rows], dtype=object)
        codes = self.target.encode(labels, mark=None)
        examples = take(annotations.X, np.array(rows))
        return self.model.run_.certificate(examples, codes, precision, device)

    def accepted_share(self, threshold: float, annotations: Annotations) -> float:
        """Give the share of the unlabeled rows that are accepted from this confidence on."""
        unlabeled = self._is_unlabeled(annotations)
        if not unlabeled.any():
            return 0.0
        confidence = self.target.confidence(self.predictions[unlabeled])
        return float(np.mean((confidence >= threshold) & ~self.novel[unlabeled]))

    def expected_threshold(self, precision: float, annotations: Annotations) -> float:
        """Find where the model's own confidences, from the surest down, average `precision`."""
        acceptable = self._is_unlabeled(annotations) & ~self.novel
        descending = -np.sort(-self.target.confidence(self.predictions[acceptable]))
        is_precise = descending.cumsum() >= precision * np.arange(1, len(descending) + 1)
        return float(descending[is_precise][-1]) if is_precise.any() else np.inf

    def expected_share(self, precision: float, annotations: Annotations) -> float:
        """Give the share of the unlabeled rows that the model expects an audit to accept."""
        if not self.target.has_confidence:
            return 1.0  # The audit then gives a margin, which holds for every row.
        if self.evidence.error is None:
            return 0.0
        return self.accepted_share(self.expected_threshold(precision, annotations), annotations)

    def _is_unlabeled(self, annotations: Annotations) -> np.ndarray:
        return ~np.isin(self.rows, list(annotations.all_labels()))
