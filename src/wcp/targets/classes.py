"""Classes as the target: each row has exactly one."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.common import InputError
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import distinct_labels, label_key, loose_key
from wcp.targets.base import NO_LISTING, UNLABELED, Listing, Metrics, column_name
from wcp.targets.class_names import check_classes, classes_in
from wcp.targets.discrete import DiscreteTarget
from wcp.targets.ensemble_defaults import GENERAL_LEARNERS, EnsembleDefaults, LearnerName
from wcp.targets.entry import ClassEntry
from wcp.targets.metrics import class_metrics
from wcp.training.recipe import Recipe
from wcp.uncertainty.class_prior import (
    ClassPrior,
    ScoredSample,
    estimate_class_prior,
    sinkhorn_balance,
)
from wcp.uncertainty.error_estimate import ErrorEstimate, ErrorSample, expected_class_error
from wcp.uncertainty.error_metric import ErrorMetric
from wcp.uncertainty.label_errors import label_error_probability

# Names alone, or one label a class, have been right about this often.
_UNCHECKED_ACCURACY = 0.8
_INVERSE_TEMPERATURES = torch.linspace(1, 0.05, 40).tolist()


@dataclass
class Classes(DiscreteTarget):
    """One class for each row.

    A code is the label's index in `classes`, and `len(classes)` for a label that is not there.

    Parameters
    ----------
    column : str or None
        The column that the labels came from.
    classes : ndarray of shape (classes,)
        The sorted classes, in the labels' own type and their commonest spelling.
    listed : dict of str to str
        The classes that the user listed beforehand, each with its description.
    """

    kind = "classes"
    divergence = "kl"
    entry = ClassEntry
    blank = UNLABELED
    # This makes a row's own class e⁸ times as likely as another.
    slope = 8.0
    sorts_into_folders = True
    ensemble = EnsembleDefaults(
        learners=GENERAL_LEARNERS
        | {LearnerName.FOREST, LearnerName.CHAR_NGRAMS, LearnerName.GRAPH, LearnerName.NAMES},
        prior_weights={},
        network_share=0.7,
        favours_network=True,
        whitens_locally=True,
    )

    column: str | None
    classes: np.ndarray
    listed: dict[str, str] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, labels: np.ndarray, mark: Any, column: object = None, listing: Listing = NO_LISTING
    ) -> Self:
        """Find the classes. Those of a `listing` all count, whether or not they have a label."""
        return cls(
            column=column_name(column),
            classes=classes_in(labels, mark, listing),
            listed={format_cell(name): description for name, description in listing.items()},
        )

    @classmethod
    def sampling_groups(cls, labels: np.ndarray, mark: Any) -> np.ndarray:
        return cls.fit(labels, mark).encode(labels, mark)

    @property
    def names(self) -> list[str]:
        return [format_cell(name) for name in self.classes]

    @property
    def choices(self) -> list[str]:
        return list(self.listed) or self.names

    def __str__(self) -> str:
        return f"in {len(self.classes):,} classes"

    def encode(self, labels: Any, mark: Any) -> np.ndarray:
        indices, values, keys = distinct_labels(labels, mark)
        known = {loose_key(name): code for code, name in enumerate(self.classes)}
        known |= {label_key(name): code for code, name in enumerate(self.classes)}
        # A blank has the index −1, which finds the last of these codes.
        codes = np.full(len(values) + 1, UNLABELED, dtype=np.int64)
        for index, (value, key) in enumerate(zip(values, keys, strict=True)):
            if key is not None:
                loose_match = known.get(loose_key(value), len(self.classes))
                codes[index] = known.get(label_key(value), loose_match)
        return codes[indices]

    def strata(self, codes: Tensor) -> Tensor:
        return codes

    def describe_stratum(self, stratum: int) -> str:
        return f"of the class {self.names[stratum]!r}"

    def is_unknown(self, codes: np.ndarray) -> np.ndarray:
        return codes == len(self.classes)

    def outputs_without_labels(self, codes: Tensor) -> list[str]:
        present = set(codes.unique().tolist())
        return [name for code, name in enumerate(self.names) if code not in present]

    def restricted_to(self, codes: Tensor) -> tuple[Self, Tensor]:
        labeled = codes != UNLABELED
        present = codes[labeled].unique()
        renumbered = torch.searchsorted(present, codes).where(labeled, UNLABELED)
        return replace(self, classes=self.classes[present.numpy()]), renumbered

    def require_learnable(self) -> None:
        check_classes(self.classes.tolist(), labels=0, mark=None)

    def respelled(self, labels: pd.Series, codes: np.ndarray) -> pd.Series:
        classes = pd.Series(self.classes, dtype=object).reindex(codes).to_numpy()
        return labels.mask(pd.notna(classes), classes)

    def label_vectors(self, codes: Tensor) -> Tensor:
        return F.one_hot(codes, len(self.classes)).float()

    def constant_scores(self, mean: Tensor) -> Tensor:
        return mean.log()

    def predictions(self, scores: Tensor) -> Tensor:
        return scores.softmax(dim=-1)

    def fit_linear(
        self, features: np.ndarray, codes: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(tol=1e-3)
        # A near fit serves as well, and so do many classes. Neither is worth a warning.
        with warnings.catch_warnings(action="ignore"):
            model.fit(features, codes.numpy(), sample_weight=weights.numpy())
        weight = torch.tensor(model.coef_).float()
        bias = torch.tensor(model.intercept_).float()
        if len(weight) == 1:  # Two classes come as one log-odds.
            return torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
        return weight, bias

    def adapt_recipe(self, recipe: Recipe) -> Recipe:
        return recipe

    def network_scores(self, outputs: Tensor, floor: float) -> Tensor:
        return (outputs.softmax(dim=-1) + floor).log()

    def average_votes(self, votes: Tensor) -> Tensor:
        """Average the members' probabilities."""
        members_last = votes.log_softmax(dim=-1).permute(1, 2, 0).contiguous()
        return members_last.logsumexp(dim=2).log_softmax(dim=1)

    def estimate_prior(self, sample: ScoredSample) -> ClassPrior:
        return estimate_class_prior(sample)

    def pseudo_labels(self, scores: Tensor, shares: Tensor) -> Tensor:
        return sinkhorn_balance(scores, shares)

    def codes_for(self, pseudo_labels: Tensor) -> Tensor:
        return pseudo_labels.argmax(dim=1)

    def nll(self, scores: Tensor, codes: Tensor, weights: Tensor) -> Tensor:
        # Platt's smoothing: n labels without a mistake do not show that there will never be one.
        smoothing = 1 / (len(codes) + 2)
        losses = F.cross_entropy(scores, codes, reduction="none", label_smoothing=smoothing)
        return (weights * losses).sum()

    def errors(self, scores: Tensor, codes: Tensor) -> Tensor:
        return (scores.argmax(dim=1) != codes).float()

    def disagreement(self, scores: Tensor, others: Tensor) -> Tensor:
        return (scores.argmax(dim=-1) != others.argmax(dim=-1)).float()

    def label_error_probability(self, scores: Tensor, codes: Tensor) -> Tensor:
        return label_error_probability(scores, codes)

    @property
    def metric(self) -> ErrorMetric:
        return ErrorMetric("error", remedy="Label two of each class.")

    def estimate_error(self, sample: ErrorSample) -> ErrorEstimate:
        return expected_class_error(sample)

    def unchecked_inverse_temperature(self, scores: Tensor, default: float) -> float:
        """Soften the scores to a usual accuracy, because a network is sure even of a guess."""
        for factor in _INVERSE_TEMPERATURES:
            if (factor * scores).softmax(dim=1).amax(dim=1).mean() <= _UNCHECKED_ACCURACY:
                return factor
        return _INVERSE_TEMPERATURES[-1]

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        decisions = self.classes[predictions.argmax(axis=1)]
        unknown = np.isnan(predictions[:, 0])
        return np.where(unknown, np.array(None), decisions) if unknown.any() else decisions

    def confidence(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.max(axis=1)

    def certainty(self, predictions: np.ndarray) -> np.ndarray:
        """Give the ratio of the two highest probabilities, as margin sampling does."""
        second, first = np.sort(predictions, axis=1)[:, -2:].T
        return first / np.maximum(second, 1e-12)

    def is_wrong(self, predictions: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return predictions.argmax(axis=1) != codes

    def metrics(
        self, predictions: np.ndarray, labels: np.ndarray, mark: Any, weights: np.ndarray
    ) -> Metrics:
        unknown = self.is_unknown(self.encode(labels, mark))
        if unknown.all():
            theirs = format_cell(labels[0])
            raise InputError(
                f"None of the labels, such as {theirs!r}, is a class, such as {self.names[0]!r}."
            )
        new_classes = {label_key(label): format_cell(label) for label in labels[unknown]}
        classes = np.array([*self.classes, *new_classes.values()], dtype=object)
        extended = replace(self, classes=classes)
        return class_metrics(predictions, extended.encode(labels, mark), extended.names, weights)

    def charts(self, codes: np.ndarray, held_out: tuple[np.ndarray, np.ndarray]) -> dict[str, Any]:
        return {"class_counts": np.bincount(codes[codes != UNLABELED], minlength=len(self.classes))}

    @property
    def export_facts(self) -> dict[str, Any]:
        return {"classes": self.names}

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"dtype": self.classes.dtype.str}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        classes = np.array(fields["classes"], dtype=fields["dtype"])
        return cls(column=fields["column"], classes=classes, listed=fields.get("listed", {}))
