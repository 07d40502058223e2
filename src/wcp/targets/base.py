"""The base of every kind of target."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wcp.common import InputError
from wcp.common.colours import value_colour
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import is_unlabeled
from wcp.targets.ensemble_defaults import EnsembleDefaults
from wcp.targets.entry import LabelEntry, NumberEntry
from wcp.training.recipe import Recipe
from wcp.uncertainty.certificate import Certificate
from wcp.uncertainty.class_prior import ClassPrior, ScoredSample
from wcp.uncertainty.error_estimate import ErrorEstimate, ErrorSample, held_out_error
from wcp.uncertainty.error_metric import ErrorMetric

# This is the stratum of a row that has no label.
UNLABELED = -1

Metrics = dict[str, Any]
Listing = Mapping[Any, str]
NO_LISTING: Listing = MappingProxyType({})

_RIDGE_PENALTIES = np.logspace(-1, 4, 11)
# Squared error has a curvature of 1. More makes boosting's steps cautious.
_DAMPED_CURVATURE = 1.5


class Acceptance(NamedTuple):
    """Which predictions are written out, and with what interval."""

    min_confidence: float = 0.0
    margin: float | None = None


class Target(ABC):
    """A kind of thing to predict, fitted to the user's labels.

    A label takes four forms. The user's *labels* are encoded as *codes*. Learners give *scores*,
    such as logits, which become *predictions*, such as probabilities. Both have the shape
    (rows, outputs). `decide` turns predictions back into labels.

    A subclass is a dataclass, and writes the abstract methods. The others suit a target whose codes
    are floats of shape (rows, outputs), learnt by least squares.

    Attributes
    ----------
    kind : str
        Its key in `TARGETS`, by which a stored run names it.
    divergence : str
        The name of the losses' divergence between two predictions.
    column : str or None
        The column that the labels came from.
    """

    kind: ClassVar[str]
    divergence: ClassVar[str] = "squared"
    ensemble: ClassVar[EnsembleDefaults] = EnsembleDefaults()
    entry: ClassVar[type[LabelEntry]] = NumberEntry
    # This is the code of no label.
    blank: ClassVar[float] = np.nan
    # A least-squares estimate of `label_vectors` becomes scores by this slope and offset.
    slope: ClassVar[float] = 1.0
    offset: ClassVar[float] = 0.0
    # A committee's predictions are computed in this type on a CPU.
    dtype: ClassVar[torch.dtype] = torch.float32
    # Rows are worth labeling by their rank in uncertainty to this power. At 0 all count alike.
    query_focus: ClassVar[int] = 0
    # This says whether a decision is right or wrong, so that rows can be accepted one by one.
    has_confidence: ClassVar[bool] = False
    # This says whether photos can be sorted into one folder for each label.
    sorts_into_folders: ClassVar[bool] = False
    export_name: ClassVar[str] = "prediction"

    column: str | None

    # Labels and codes

    @classmethod
    @abstractmethod
    def fit(
        cls, labels: np.ndarray, mark: Any, column: object = None, listing: Listing = NO_LISTING
    ) -> Self:
        """Learn how to encode `labels`, in which blanks and `mark` are unlabeled.

        A `listing` has the names that the user gave beforehand, each with its description.
        """

    @classmethod
    def settle_spelling(cls, labels: pd.Series, table: pd.DataFrame, mark: str | None) -> pd.Series:
        """Rewrite `labels` that can be read in two ways, by their `table`'s decimal `mark`."""
        return labels

    @classmethod
    def sampling_groups(cls, labels: np.ndarray, mark: Any) -> np.ndarray:
        """Number the groups that an experiment draws its labels from evenly, or say `UNLABELED`."""
        return np.where(is_unlabeled(labels, mark), UNLABELED, 0)

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The name of each output."""

    @property
    def descriptions(self) -> list[str] | None:
        """Each output in words, if its name can say which rows belong to it."""
        return None

    @property
    def choices(self) -> list[str]:
        """The names to offer someone who labels."""
        return []

    def __str__(self) -> str:
        """Describe it, in words that follow "60 labeled rows"."""
        return f"with {self.kind} labels"

    @abstractmethod
    def encode(self, labels: Any, mark: Any) -> np.ndarray:
        """Give the codes of `labels`. Blanks and `mark` get the code `blank`."""

    def strata(self, codes: Tensor) -> Tensor:
        """Number the groups that the folds deal evenly, or say `UNLABELED`."""
        return torch.where(codes[:, 0].isnan(), UNLABELED, 0)

    def describe_stratum(self, stratum: int) -> str:
        """Name a stratum, in words that follow "No image"."""
        return "that has a label"

    def is_labeled(self, codes: np.ndarray) -> np.ndarray:
        """Tell which codes are not blank."""
        return self.strata(torch.tensor(codes)).numpy() != UNLABELED

    def is_unknown(self, codes: np.ndarray) -> np.ndarray:
        """Tell which codes stand for a label that the model cannot predict."""
        return np.zeros(len(codes), dtype=bool)

    def outputs_without_labels(self, codes: Tensor) -> list[str]:
        """Name the outputs about which `codes` teach nothing."""
        return [] if (self.strata(codes) != UNLABELED).any() else self.names

    def restricted_to(self, codes: Tensor) -> tuple[Self, Tensor]:
        """Drop the strata that `codes` lack, and give the codes as they then are."""
        return self, codes

    def require_learnable(self) -> None:  # noqa: B027
        """Raise `InputError` if there is nothing to tell apart."""

    def respelled(self, labels: pd.Series, codes: np.ndarray) -> pd.Series:
        """Give `labels`, whose codes are `codes`, in the spelling that predictions have."""
        return labels

    # Learning

    def label_vectors(self, codes: Tensor) -> Tensor:
        """Give the predictions that would be exactly right."""
        return codes

    def regression_targets(self, codes: Tensor) -> Tensor:
        """Give the scores that a least-squares fit aims at."""
        return self.slope * self.label_vectors(codes) + self.offset

    def constant_scores(self, mean: Tensor) -> Tensor:
        """Give the scores whose prediction is this `mean` of the label vectors."""
        return mean

    def predictions(self, scores: Tensor) -> Tensor:
        """Apply the inverse link, such as a softmax."""
        return scores

    def curvature(self, predictions: np.ndarray) -> np.ndarray:
        """Give the loss's second derivative in each score, for Newton's steps."""
        return np.full_like(predictions, _DAMPED_CURVATURE)

    def fit_linear(
        self, features: np.ndarray, codes: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Fit a linear model, and give its weight of shape (outputs, features) and its bias."""
        from sklearn.linear_model import RidgeCV

        model = RidgeCV(alphas=_RIDGE_PENALTIES)
        targets = self.regression_targets(codes).numpy()
        with warnings.catch_warnings(action="ignore"):  # A near fit serves as well.
            model.fit(features.astype(float), targets, sample_weight=weights.numpy())
        weight = torch.tensor(model.coef_).float().view(len(self.names), -1)
        return weight, torch.tensor(model.intercept_).float().view(-1)

    def adapt_recipe(self, recipe: Recipe) -> Recipe:
        """Take out of a default `recipe` what only classes bear.

        A strong view could change a number, or cut out what a tag is for.
        """
        return replace(recipe, method="wcp", settings={}, labeled_view="weak")

    def network_scores(self, outputs: Tensor, floor: float) -> Tensor:
        """Limit how sure a network's `outputs` are, since training makes them sure when wrong."""
        return outputs

    def average_votes(self, votes: Tensor) -> Tensor:
        """Average the outputs of a committee, of shape (members, rows, outputs)."""
        # Only a sum along the last axis rounds the same wherever a row stands in its batch.
        return votes.permute(1, 2, 0).contiguous().mean(dim=2)

    def estimate_prior(self, sample: ScoredSample) -> ClassPrior:
        """Estimate the strata's shares of the pool."""
        return ClassPrior.unadjusted(torch.ones(1))

    def pseudo_labels(self, scores: Tensor, shares: Tensor) -> Tensor:
        """Give soft labels for the rows of a pool whose strata have these `shares`."""
        return self.predictions(scores)

    def codes_for(self, pseudo_labels: Tensor) -> Tensor:
        """Give the codes that come nearest to soft labels."""
        return pseudo_labels

    # Judging scores

    @abstractmethod
    def nll(self, scores: Tensor, codes: Tensor, weights: Tensor) -> Tensor:
        """Give the weighted negative log-likelihood, which blending and calibration minimise.

        The `scores` are in double precision, and the `codes` and `weights` may not be.
        """

    @abstractmethod
    def errors(self, scores: Tensor, codes: Tensor) -> Tensor:
        """Give each row's part in the stated error, which is their mean."""

    @abstractmethod
    def disagreement(self, scores: Tensor, others: Tensor) -> Tensor:
        """Give 1 for each row on which two sets of scores decide differently, and else 0."""

    def label_error_probability(self, scores: Tensor, codes: Tensor) -> Tensor:
        """Give the probability that each label is wrong, from its out-of-fold `scores`."""
        return torch.zeros(len(codes))

    @property
    def metric(self) -> ErrorMetric:
        """The name and the unit of `errors`."""
        return ErrorMetric("error")

    def estimate_error(self, sample: ErrorSample) -> ErrorEstimate:
        """Estimate the error on the pool."""
        return held_out_error(sample, unseen_error=1.0)

    def unchecked_inverse_temperature(self, scores: Tensor, default: float) -> float:
        """Choose a factor on the pool's `scores`, where no label could be held out."""
        return default

    def calibrated(self, predictions: Tensor, codes: Tensor) -> Self:
        """Give this target with the thresholds or intervals that held-out `predictions` teach."""
        return self

    # Using predictions

    @abstractmethod
    def decide(self, predictions: np.ndarray) -> np.ndarray:
        """Give one label a row, as the user gave them. A prediction of NaN gives None or NaN."""

    def cells(self, predictions: np.ndarray) -> np.ndarray:
        """Give the decisions as a file holds them."""
        return self.decide(predictions)

    def with_decimal_mark(self, cells: pd.Series, mark: str) -> pd.Series:
        """Write `cells` for a text file whose numbers have this decimal mark."""
        return cells

    def captions(self, predictions: np.ndarray) -> list[str]:
        """Put each prediction into a few words."""
        return [format_cell(cell) for cell in self.cells(predictions)]

    def confidence(self, predictions: np.ndarray) -> np.ndarray:
        """Give the probability that each decision is exactly right, or NaN if there is none."""
        return np.full(len(predictions), np.nan)

    def certainty(self, predictions: np.ndarray) -> np.ndarray:
        """Give a figure that is lowest for the rows whose label would teach the most."""
        return self.confidence(predictions)

    def ranked_names(self, prediction: np.ndarray) -> list[str]:
        """Give the names to offer for one row, the likeliest first."""
        return []

    def certify(
        self, predictions: np.ndarray, codes: np.ndarray, novel: np.ndarray, precision: float
    ) -> Certificate:
        """Find what an audit of randomly drawn rows allows to be promised at a `precision`."""
        raise InputError(f"No precision can be promised for a target of the kind {self.kind!r}.")

    def acceptance(self, min_confidence: float, certificate: Certificate | None) -> Acceptance:
        """Join the user's threshold with the one that an audit needs."""
        if min_confidence:
            raise InputError(f"A {self.kind} has no confidence.")
        return Acceptance()

    def uncertainty_columns(
        self, predictions: np.ndarray, acceptance: Acceptance
    ) -> dict[str, np.ndarray]:
        """Give the columns that go beside the decisions in a file."""
        return {}

    def probability_columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """Give the columns that `--probabilities` adds to a file."""
        raise InputError(f"A {self.kind} has no probabilities.")

    def evaluate(
        self, predictions: np.ndarray, labels: Any, mark: Any, weights: np.ndarray | None = None
    ) -> Metrics:
        """Score the rows that have both a label and a prediction.

        `weights` make precisions hold for a pool whose strata have other shares.
        """
        scored = self.is_labeled(self.encode(labels, mark)) & ~np.isnan(predictions[:, 0])
        if not scored.any():
            raise InputError("No row has a label to compare the predictions with.")
        weights = np.ones(len(scored)) if weights is None else weights
        labels = np.asarray(labels)
        metrics = self.metrics(predictions[scored], labels[scored], mark, weights[scored])
        return metrics | {"rows": int(scored.sum()), "rows_skipped": int((~scored).sum())}

    def metrics(
        self, predictions: np.ndarray, labels: np.ndarray, mark: Any, weights: np.ndarray
    ) -> Metrics:
        """Compute the figures of `evaluate`. Its "error" is the one that a fit estimates."""
        codes = torch.tensor(self.encode(labels, mark))
        errors = self.errors(torch.tensor(predictions), codes)
        return {"error": self.metric.unit * float(errors.mean())}

    # Reports, exports and runs

    def colours(self, predictions: np.ndarray) -> list[str]:
        """Give each prediction a colour on the report's map."""
        return [value_colour(value) for value in predictions[:, 0]]

    def charts(self, codes: np.ndarray, held_out: tuple[np.ndarray, np.ndarray]) -> dict[str, Any]:
        """Give the data of the report's charts that only this kind of target has.

        `codes` are all the labels. `held_out` has some label vectors and their predictions.
        """
        return {}

    def exported(self, predictions: Tensor) -> Tensor:
        """Give the predictions in the user's own unit."""
        return predictions

    @property
    def export_facts(self) -> dict[str, Any]:
        """What whoever serves an export must know to decide."""
        return {}

    def to_json(self) -> dict[str, Any]:
        """Give the fields that a run stores."""
        return dict(vars(self))

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Rebuild a target from `to_json`."""
        return cls(**fields)


def column_name(column: object) -> str | None:
    """Give the name of a column of labels as a run stores it."""
    return None if column is None else str(column)
