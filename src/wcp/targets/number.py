"""A number as the target. Scores and answers are in units of its spread, about its centre."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wcp.common import InputError
from wcp.io.cells import spell
from wcp.io.labels import is_unlabeled
from wcp.io.numbers import NumberFormat, decimal_mark, non_numbers
from wcp.targets.base import Target

_NOTICED = 0.1  # of the spread: an answer that moves less has not changed
_FINEST = 1e-4  # of the spread; files get no more digits than that needs
_SLIP = 8.0  # typical errors, from which on a label is likelier a slip than not


@dataclass
class Number(Target):
    kind, divergence, output = "number", "squared", "prediction"
    column: str | None
    centre: float
    spread: float
    format: NumberFormat = field(default_factory=NumberFormat)
    misses: list[float] = field(default_factory=list)  # the sizes of the held-out errors, in order

    @classmethod
    def fit(cls, labels: np.ndarray, mark: Any, column: object = None) -> Self:
        cells = _cells(labels, mark, column)
        # Answers come from sheets and people too, who may not share the data's decimal mark.
        shown = decimal_mark(cells.dropna().astype(object).to_frame("cells"))
        format = NumberFormat(shown) if shown else NumberFormat.fit(cells, None)[0]
        values = format.read(cells)
        known = _finite(values)[~np.isnan(values)]
        if not len(known):
            raise InputError("No row has a label. Label a few; `wcp suggest` picks them.")
        if (known == known[0]).all():
            found = "1 sample" if len(known) == 1 else f"{len(known):,} samples"
            raise InputError(f"The labels hold only one value, {spell(known[0])}, in {found}.")
        name = None if column is None else str(column)
        return cls(name, float(known.mean()), float(known.std()), format)

    @property
    def names(self) -> list[str]:
        return [self.column or "value"]

    @property
    def unit(self) -> float:
        return self.spread

    def __str__(self) -> str:
        return "with a number"

    def values(self, labels: Any, mark: Any) -> np.ndarray:
        return _finite(self.format.read(_cells(labels, mark, self.column)))

    def encode(self, labels: Any, mark: Any) -> np.ndarray:
        return ((self.values(labels, mark) - self.centre) / self.spread).astype(np.float32)[:, None]

    def misfit(self, scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """Gaussian, at the variance that fits best."""
        variance = (weights * (scores - labels)[:, 0].square()).sum() / weights.sum() + 1e-4
        return weights.sum() * variance.log() / 2

    def errors(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The root mean square, to first order in each row."""
        squares = (scores - labels)[:, 0].square()
        root = squares.mean().sqrt().clamp_min(1e-6)
        return (root + squares / root) / 2

    def differ(self, scores: Tensor, others: Tensor) -> Tensor:
        return ((scores - others).abs()[..., 0] > _NOTICED).float()

    def slips(self, scores: Tensor, labels: Tensor) -> Tensor:
        misses = (scores - labels)[:, 0].abs()
        return torch.sigmoid(misses / (1.48 * misses.median()).clamp_min(0.02) - _SLIP)

    def settled(self, answers: Tensor, labels: Tensor) -> Self:
        return replace(self, misses=(answers - labels)[:, 0].abs().sort().values.tolist())

    def margin(self, coverage: float) -> float:
        """Half the width of an interval that holds this share of the true values (cross-conformal).

        Beyond what so few held-out labels can show, the errors are taken to be Gaussian.
        """
        from scipy.stats import t

        if not 0 < coverage < 1:
            raise InputError(f"coverage must be between 0 and 1, such as 0.9; not {coverage}.")
        if len(self.misses) < 2:
            return math.inf
        count, misses = len(self.misses), np.array(self.misses)
        if (rank := math.ceil((count + 1) * coverage)) <= count:
            return self.spread * misses[rank - 1]
        gaussian = t.ppf((1 + coverage) / 2, count - 1) * np.sqrt(np.mean(misses**2))
        return self.spread * max(misses[-1], gaussian)

    def decide(self, answers: np.ndarray) -> np.ndarray:
        return self.centre + self.spread * answers[:, 0].astype(float)

    def cells(self, answers: np.ndarray) -> np.ndarray:
        return self.rounded(self.decide(answers))

    def rounded(self, values: np.ndarray) -> np.ndarray:
        return values.round(max(0, -math.floor(math.log10(_FINEST * self.spread))))

    def exported(self, answers: Tensor) -> Tensor:
        return self.centre + self.spread * answers[:, 0].double()

    @property
    def export_facts(self) -> dict[str, Any]:
        margins = {str(coverage): self.margin(coverage) for coverage in (0.5, 0.8, 0.9, 0.95)}
        return {"margin_by_coverage": {k: m for k, m in margins.items() if m < math.inf}}

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "format": NumberFormat(**fields["format"])})


def _cells(labels: Any, mark: Any, column: object) -> pd.Series:
    cells = pd.Series(np.asarray(labels), name="the labels" if column is None else column)
    if cells.dtype.kind == "c":
        raise InputError("Complex data not supported: the labels must be real numbers.")
    if mark is not None:
        cells = cells.mask(is_unlabeled(cells, mark))
    if cells.dtype.kind not in "biuf" and len(words := non_numbers(cells)):
        found = f"The label {words.iloc[0][:100]!r} in data row {words.index[0] + 1} is no number"
        raise InputError(f"{found}. Correct it, or leave it blank.")
    return cells


def _finite(values: np.ndarray) -> np.ndarray:
    if np.isinf(values).any():
        raise InputError(f"The label in data row {np.isinf(values).argmax() + 1} is infinite.")
    return values
