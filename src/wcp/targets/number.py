"""A number as the target."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wcp.common import InputError
from wcp.data import own_columns
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import is_unlabeled
from wcp.data.parsing.numbers import NumberFormat, decimal_mark, disambiguate_numbers, non_numbers
from wcp.targets.base import NO_LISTING, Acceptance, Listing, Metrics, Target, column_name
from wcp.targets.ensemble_defaults import EnsembleDefaults
from wcp.uncertainty.certificate import Certificate, tolerance
from wcp.uncertainty.error_estimate import ErrorEstimate, ErrorSample, held_out_error
from wcp.uncertainty.error_metric import ErrorMetric, UnboundedErrorMetric

# The intervals in files and reports hold this share of the values.
COVERAGE = 0.9

# A prediction that moves by less than this share of the spread has not changed.
_NOTICEABLE_CHANGE = 0.1
# Files get no more digits than this share of the spread needs.
_RESOLUTION = 1e-4
# A label that is this many typical residuals off is likelier wrong than right.
_OUTLYING_RESIDUAL = 8.0
# This turns a median absolute residual into a Gaussian's standard deviation.
_MAD_TO_DEVIATION = 1.48


@dataclass
class Number(Target):
    """One real number for each row. Codes, scores and predictions are its z-scores.

    Parameters
    ----------
    column : str or None
        The column that the labels came from.
    centre : float
        The mean of the labels.
    spread : float
        Their standard deviation.
    format : NumberFormat
        How labels that come as text are read.
    misses : list of float
        The absolute out-of-fold residuals, in ascending order and in units of `spread`.
    """

    kind = "number"
    # A number shows its last digits, which in single precision depend on the batch.
    dtype = torch.float64
    # Errors have no bound, so under a wide prior one wild label would decide the blend.
    ensemble = EnsembleDefaults(
        prior_width=1 / 3, splitter="random", extra_depth=1, tunes_kernel=True
    )

    column: str | None
    centre: float
    spread: float
    format: NumberFormat = field(default_factory=NumberFormat)
    misses: list[float] = field(default_factory=list)

    @classmethod
    def fit(
        cls, labels: np.ndarray, mark: Any, column: object = None, listing: Listing = NO_LISTING
    ) -> Self:
        if listing:
            raise InputError("A number has no classes. Leave out --classes.")
        cells = _as_cells(labels, mark, column)
        # Labels also come from sheets and from people, who may not share the data's decimal mark.
        shown_mark = decimal_mark(cells.dropna().astype(object).to_frame("cells"))
        number_format = NumberFormat(shown_mark) if shown_mark else NumberFormat.fit(cells, None)[0]
        values = _finite(number_format.read(cells))
        known = values[~np.isnan(values)]
        if not len(known):
            raise InputError("No row has a label. Label a few; `wcp suggest` picks them.")
        if (known == known[0]).all():
            samples = "1 sample" if len(known) == 1 else f"{len(known):,} samples"
            raise InputError(
                f"The labels hold only one value, {format_cell(known[0])}, in {samples}."
            )
        return cls(
            column=column_name(column),
            centre=float(known.mean()),
            spread=float(known.std()),
            format=number_format,
        )

    @classmethod
    def settle_spelling(cls, labels: pd.Series, table: pd.DataFrame, mark: str | None) -> pd.Series:
        cells = labels.to_frame()
        return disambiguate_numbers(cells, decimal_mark(cells) or decimal_mark(table) or mark)[
            labels.name
        ]

    @property
    def names(self) -> list[str]:
        return [self.column or "value"]

    def __str__(self) -> str:
        return "with a number"

    def values(self, labels: Any, mark: Any) -> np.ndarray:
        """Read `labels` as numbers, with NaN where there is none."""
        return _finite(self.format.read(_as_cells(labels, mark, self.column)))

    def encode(self, labels: Any, mark: Any) -> np.ndarray:
        z_scores = (self.values(labels, mark) - self.centre) / self.spread
        return z_scores.astype(np.float32)[:, None]

    def nll(self, scores: Tensor, codes: Tensor, weights: Tensor) -> Tensor:
        """Give a Gaussian's, at the variance that fits best."""
        squares = (scores - codes)[:, 0].square()
        variance = (weights * squares).sum() / weights.sum() + 1e-4
        return weights.sum() * variance.log() / 2

    def errors(self, scores: Tensor, codes: Tensor) -> Tensor:
        """Expand the root mean square to first order in each row."""
        squares = (scores - codes)[:, 0].square()
        root = squares.mean().sqrt().clamp_min(1e-6)
        return (root + squares / root) / 2

    def disagreement(self, scores: Tensor, others: Tensor) -> Tensor:
        return ((scores - others).abs()[..., 0] > _NOTICEABLE_CHANGE).float()

    def label_error_probability(self, scores: Tensor, codes: Tensor) -> Tensor:
        residuals = (scores - codes)[:, 0].abs()
        typical = (_MAD_TO_DEVIATION * residuals.median()).clamp_min(0.02)
        return torch.sigmoid(residuals / typical - _OUTLYING_RESIDUAL)

    @property
    def metric(self) -> ErrorMetric:
        return UnboundedErrorMetric("root mean square error", unit=self.spread)

    def estimate_error(self, sample: ErrorSample) -> ErrorEstimate:
        return held_out_error(sample)

    def calibrated(self, predictions: Tensor, codes: Tensor) -> Self:
        residuals = (predictions - codes)[:, 0].abs()
        return replace(self, misses=residuals.sort().values.tolist())

    def margin(self, coverage: float = COVERAGE) -> float:
        """Give half the width of a cross-conformal interval that holds this share of the values.

        Beyond what so few held-out labels can show, the residuals are taken to be Gaussian.
        """
        from scipy.stats import t

        if not 0 < coverage < 1:
            raise InputError(f"coverage must be between 0 and 1, such as 0.9; not {coverage}.")
        residuals = np.array(self.misses)
        if len(residuals) < 2:
            return math.inf
        rank = math.ceil((len(residuals) + 1) * coverage)
        if rank <= len(residuals):
            return self.spread * residuals[rank - 1]
        gaussian = t.ppf((1 + coverage) / 2, len(residuals) - 1) * np.sqrt(np.mean(residuals**2))
        return self.spread * max(residuals[-1], gaussian)

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        return self.centre + self.spread * predictions[:, 0].astype(float)

    def cells(self, predictions: np.ndarray) -> np.ndarray:
        return self._rounded(self.decide(predictions))

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        decimals = -math.floor(math.log10(_RESOLUTION * self.spread))
        return values.round(max(0, decimals))

    def with_decimal_mark(self, cells: pd.Series, mark: str) -> pd.Series:
        return cells.map(lambda value: format_cell(value).replace(".", mark), na_action="ignore")

    def certify(
        self, predictions: np.ndarray, codes: np.ndarray, novel: np.ndarray, precision: float
    ) -> Certificate:
        """Find a margin that a share `precision` of all rows keeps. A skipped row exceeds any."""
        residuals = self.spread * np.abs(predictions - codes)[:, 0].astype(float)
        return tolerance(np.nan_to_num(residuals, nan=np.inf), precision)

    def acceptance(self, min_confidence: float, certificate: Certificate | None) -> Acceptance:
        if min_confidence:
            raise InputError("A number has an interval and no confidence. See --precision.")
        return Acceptance(margin=self.margin() if certificate is None else certificate.threshold)

    def uncertainty_columns(
        self, predictions: np.ndarray, acceptance: Acceptance
    ) -> dict[str, np.ndarray]:
        values = self.cells(predictions)
        return {
            own_columns.LOW: self._rounded(values - acceptance.margin),
            own_columns.HIGH: self._rounded(values + acceptance.margin),
        }

    def probability_columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        raise InputError("A number has no probabilities. Its interval is written in any case.")

    def metrics(
        self, predictions: np.ndarray, labels: np.ndarray, mark: Any, weights: np.ndarray
    ) -> Metrics:
        from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

        values = self.values(labels, mark)
        predicted = self.decide(predictions)
        return {
            "error": float(root_mean_squared_error(values, predicted)),
            "mean_absolute_error": float(mean_absolute_error(values, predicted)),
            "r2": float(r2_score(values, predicted)) if values.var() else None,
            "coverage": float(np.mean(np.abs(predicted - values) <= self.margin())),
        }

    def charts(self, codes: np.ndarray, held_out: tuple[np.ndarray, np.ndarray]) -> dict[str, Any]:
        return {"value_pairs": np.column_stack([self.decide(part) for part in held_out])}

    def exported(self, predictions: Tensor) -> Tensor:
        return self.centre + self.spread * predictions[:, 0].double()

    @property
    def export_facts(self) -> dict[str, Any]:
        margins = {str(coverage): self.margin(coverage) for coverage in (0.5, 0.8, 0.9, 0.95)}
        known = {coverage: margin for coverage, margin in margins.items() if margin < math.inf}
        return {"margin_by_coverage": known}

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "format": NumberFormat(**fields["format"])})


def _as_cells(labels: Any, mark: Any, column: object) -> pd.Series:
    cells = pd.Series(np.asarray(labels), name="the labels" if column is None else column)
    if cells.dtype.kind == "c":
        raise InputError("Complex data not supported: the labels must be real numbers.")
    if mark is not None:
        cells = cells.mask(is_unlabeled(cells, mark))
    if cells.dtype.kind not in "biuf" and len(words := non_numbers(cells)):
        raise InputError(
            f"The label {words.iloc[0][:100]!r} in data row {words.index[0] + 1} is no number. "
            "Correct it, or leave it blank."
        )
    return cells


def _finite(values: np.ndarray) -> np.ndarray:
    infinite = np.isinf(values)
    if infinite.any():
        raise InputError(f"The label in data row {infinite.argmax() + 1} is infinite.")
    return values
