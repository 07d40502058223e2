"""What classes and tags share: outputs that are probabilities, and decisions right or wrong."""

from abc import abstractmethod

import numpy as np

from wcp.common.colours import class_colour
from wcp.data import own_columns
from wcp.data.parsing.cells import format_cell
from wcp.targets.base import Acceptance, Target
from wcp.targets.listing import in_words
from wcp.uncertainty.certificate import Certificate, certificate

_DECIMALS = 6


class DiscreteTarget(Target):
    """A target with named outputs, each of which a row has or lacks.

    Attributes
    ----------
    listed : dict of str to str
        The names that the user listed beforehand, each with its description.
    """

    has_confidence = True
    export_name = "probabilities"
    # The most uncertain sixth of the rows then has over half of the say.
    query_focus = 4

    listed: dict[str, str]

    @abstractmethod
    def is_wrong(self, predictions: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Tell which decisions differ from their labels."""

    @property
    def descriptions(self) -> list[str] | None:
        return in_words(self.names, self.listed)

    def curvature(self, predictions: np.ndarray) -> np.ndarray:
        return predictions * (1 - predictions)

    def captions(self, predictions: np.ndarray) -> list[str]:
        pairs = zip(self.cells(predictions), self.confidence(predictions), strict=True)
        return [f"{format_cell(cell)}, {confidence:.0%}" for cell, confidence in pairs]

    def ranked_names(self, prediction: np.ndarray) -> list[str]:
        names = self.names
        return [names[output] for output in (-prediction).argsort()]

    def certify(
        self, predictions: np.ndarray, codes: np.ndarray, novel: np.ndarray, precision: float
    ) -> Certificate:
        return certificate(
            confidence=self.confidence(predictions),
            wrong=self.is_wrong(predictions, codes),
            novel=novel,
            precision=precision,
        )

    def acceptance(self, min_confidence: float, certificate: Certificate | None) -> Acceptance:
        audited = 0.0 if certificate is None else certificate.threshold
        return Acceptance(min_confidence=max(min_confidence, audited))

    def uncertainty_columns(
        self, predictions: np.ndarray, acceptance: Acceptance
    ) -> dict[str, np.ndarray]:
        confidence = self.confidence(predictions).astype(float)
        return {own_columns.CONFIDENCE: confidence.round(_DECIMALS)}

    def probability_columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        columns = zip(self.names, predictions.astype(float).round(_DECIMALS).T, strict=True)
        return {own_columns.PROBABILITY + name: column for name, column in columns}

    def colours(self, predictions: np.ndarray) -> list[str]:
        return [class_colour(output) for output in predictions.argmax(axis=1)]
