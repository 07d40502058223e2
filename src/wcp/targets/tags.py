"""Tags as the target: each row has any number of them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.common import InputError, limits
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import loose_key, warn_of_typos
from wcp.data.parsing.tag_cells import format_tags, separator_in, tag_lists
from wcp.targets.base import NO_LISTING, Listing, Metrics, column_name
from wcp.targets.discrete import DiscreteTarget
from wcp.targets.ensemble_defaults import GENERAL_LEARNERS, EnsembleDefaults, LearnerName
from wcp.targets.entry import TagsEntry
from wcp.targets.listing import as_listed
from wcp.targets.metrics import tag_metrics
from wcp.uncertainty.error_metric import ErrorMetric

# For calibrated probabilities, F1 is highest at a threshold of half that F1 (Lipton et al., 2014).
USUAL_THRESHOLD = 0.35

# A threshold may move by these log-odds. A move of 1 must gain this many rows to be worth it.
_THRESHOLD_MOVES = torch.linspace(-1.5, 1.5, 13)
_MOVE_COST = 1.5
# This share of the rows is expected to have a wrong tag.
_LABEL_ERROR_RATE = 0.02
_LARGEST_LOGIT = 8


class _EncodedTags(NamedTuple):
    codes: np.ndarray
    # For each row, this counts its tags that the model lacks.
    unknown: np.ndarray


@dataclass
class Tags(DiscreteTarget):
    """Any number of tags for each row. A code has a 0 or 1 for each tag, or NaN for all of them.

    Parameters
    ----------
    column : str or None
        The column that the labels came from.
    tags : list
        The sorted tags, each in its commonest spelling.
    thresholds : list of float
        For each tag, the probability from which it is given.
    separator : str, default=";"
        What parts the tags in a cell.
    as_matrix : bool, default=False
        Whether the labels came as a matrix of zeros and ones.
    listed : dict of str to str
        The tags that the user listed beforehand, each with its description.
    """

    kind = "tags"
    divergence = "bernoulli"
    entry = TagsEntry
    slope = 10.0
    offset = -4.5
    ensemble = EnsembleDefaults(
        learners=GENERAL_LEARNERS | {LearnerName.MEAN_FOREST, LearnerName.TAGGING}
    )

    column: str | None
    tags: list[Any]
    thresholds: list[float]
    separator: str = ";"
    as_matrix: bool = False
    listed: dict[str, str] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, labels: np.ndarray, mark: Any, column: object = None, listing: Listing = NO_LISTING
    ) -> Self:
        as_matrix = labels.ndim == 2
        separator = ";" if as_matrix else separator_in(labels)
        if as_matrix:
            tags = list(listing or range(labels.shape[1]))
            listed = {}
        else:
            tags = _tags_in(labels, mark, separator, listing)
            listed = {format_cell(name): description for name, description in listing.items()}
        if not tags:
            raise InputError("No row has a tag. Label a few; `wcp suggest` picks them.")
        limits.refuse_beyond(limits.CLASSES, len(tags), "tags", "Is the target the right column?")
        longest = max(len(format_cell(tag)) for tag in tags)
        limits.refuse_beyond(limits.LABEL_LENGTH, longest, "letters in a tag")
        return cls(
            column=column_name(column),
            tags=tags,
            thresholds=[USUAL_THRESHOLD] * len(tags),
            separator=separator,
            as_matrix=as_matrix,
            listed=listed,
        )

    @property
    def names(self) -> list[str]:
        return [format_cell(tag) for tag in self.tags]

    @property
    def choices(self) -> list[str]:
        return self.names

    def __str__(self) -> str:
        return f"with {len(self.tags):,} tags"

    def encode(self, labels: Any, mark: Any) -> np.ndarray:
        return self._encoded(labels, mark).codes

    def _encoded(self, labels: Any, mark: Any) -> _EncodedTags:
        unknown = np.zeros(len(labels))
        if getattr(labels, "ndim", 1) == 2:
            return _EncodedTags(_checked_matrix(labels, len(self.tags)), unknown)
        indices = {loose_key(tag): index for index, tag in enumerate(self.tags)}
        codes = np.zeros((len(labels), len(indices)), np.float32)
        for row, tags in enumerate(tag_lists(labels, mark, self.separator)):
            if tags is None:
                codes[row] = np.nan
                continue
            for key in set(map(loose_key, tags)):
                if key in indices:
                    codes[row, indices[key]] = 1
                else:
                    unknown[row] += 1
        return _EncodedTags(codes, unknown)

    def constant_scores(self, mean: Tensor) -> Tensor:
        return mean.logit(eps=0.003)

    def predictions(self, scores: Tensor) -> Tensor:
        return scores.sigmoid()

    def network_scores(self, outputs: Tensor, floor: float) -> Tensor:
        return outputs.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT)

    def nll(self, scores: Tensor, codes: Tensor, weights: Tensor) -> Tensor:
        smoothed = codes.to(scores).lerp(scores.new_tensor(0.5), 1 / (codes.numel() + 2))
        return F.binary_cross_entropy_with_logits(
            scores, smoothed, weight=weights[:, None], reduction="sum"
        )

    def errors(self, scores: Tensor, codes: Tensor) -> Tensor:
        """Expand 1 − micro F1 to first order in each row, which an interval needs."""
        given = self._given_by(scores).float()
        wrong = (given != codes).sum(dim=1)
        counted = (given + codes).sum(dim=1)
        error = wrong.sum() / counted.sum().clamp_min(1)
        return error + (wrong - error * counted) / counted.mean().clamp_min(1e-6)

    def disagreement(self, scores: Tensor, others: Tensor) -> Tensor:
        return (self._given_by(scores) != self._given_by(others)).any(dim=-1).float()

    def _given_by(self, scores: Tensor) -> Tensor:
        return scores.sigmoid() >= torch.tensor(self.thresholds)

    def label_error_probability(self, scores: Tensor, codes: Tensor) -> Tensor:
        log_odds_against = (scores * (1 - 2 * codes)).amax(dim=1)
        return torch.sigmoid(log_odds_against + np.log(_LABEL_ERROR_RATE / len(self.tags)))

    @property
    def metric(self) -> ErrorMetric:
        return ErrorMetric("error (1 − F1)")

    def calibrated(self, predictions: Tensor, codes: Tensor) -> Self:
        """Move each threshold only as far as the held-out labels pay for."""
        cuts = (torch.tensor(USUAL_THRESHOLD).logit() + _THRESHOLD_MOVES).sigmoid()
        gains = [((predictions >= cut) * (codes - USUAL_THRESHOLD)).sum(dim=0) for cut in cuts]
        net_gains = torch.stack(gains, dim=1) - _MOVE_COST * _THRESHOLD_MOVES.square()
        return replace(self, thresholds=cuts[net_gains.argmax(dim=1)].tolist())

    def chosen(self, predictions: np.ndarray) -> np.ndarray:
        """Tell which tags each row is given, as a boolean matrix."""
        return predictions >= np.array(self.thresholds, np.float32)

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        decisions = np.full(len(predictions), None)
        for row, chosen in enumerate(self.chosen(predictions)):
            if not np.isnan(predictions[row, 0]):
                decisions[row] = [self.tags[index] for index in np.flatnonzero(chosen)]
        return decisions

    def cells(self, predictions: np.ndarray) -> np.ndarray:
        cells = [
            None if tags is None else format_tags(tags, self.separator)
            for tags in self.decide(predictions)
        ]
        return np.array(cells, dtype=object)

    def confidence(self, predictions: np.ndarray) -> np.ndarray:
        return np.where(self.chosen(predictions), predictions, 1 - predictions).prod(axis=1)

    def is_wrong(self, predictions: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return (self.chosen(predictions) != codes).any(axis=1)

    def micro_f1(
        self, predictions: np.ndarray, labels: Any, mark: Any, weights: np.ndarray
    ) -> float:
        """Give the micro F1, or NaN if there is no tag at all. An unknown tag counts as missed."""
        from sklearn.metrics import f1_score

        codes, unknown = self._encoded(labels, mark)
        # Each unknown tag of a row gets a column in which it is never given.
        spare_columns = np.arange(max(1, int(unknown.max())))
        truth = np.hstack([codes > 0, unknown[:, None] > spare_columns])
        given = np.pad(self.chosen(predictions), ((0, 0), (0, len(spare_columns))))
        return float(
            f1_score(truth, given, average="micro", sample_weight=weights, zero_division=np.nan)
        )

    def metrics(
        self, predictions: np.ndarray, labels: np.ndarray, mark: Any, weights: np.ndarray
    ) -> Metrics:
        f1 = self.micro_f1(predictions, labels, mark, weights=np.ones(len(labels)))
        by_tag = tag_metrics(
            probabilities=predictions,
            predicted=self.chosen(predictions),
            truth=self.encode(labels, mark) > 0,
            names=self.names,
        )
        return {"error": 0.0 if np.isnan(f1) else 1 - f1, **by_tag}

    @property
    def export_facts(self) -> dict[str, Any]:
        return {"tags": self.names, "thresholds": self.thresholds}


def _tags_in(labels: np.ndarray, mark: Any, separator: str, listing: Listing) -> list[Any]:
    counts = Counter(tag for tags in tag_lists(labels, mark, separator) for tag in tags or ())
    commonest = {loose_key(tag): tag for tag, _ in reversed(counts.most_common())}
    warn_of_typos({format_cell(tag): count for tag, count in counts.items()})
    tags = {*as_listed(commonest.values(), listing), *listing}
    # Numbers come before texts, since the two cannot be compared.
    return sorted(tags, key=lambda tag: (isinstance(tag, str), tag))


def _checked_matrix(labels: Any, tags: int) -> np.ndarray:
    matrix = np.array(labels, np.float32)
    matrix[matrix == -1] = np.nan
    blank = np.isnan(matrix)
    if matrix.shape[1] != tags or not np.isin(matrix[~blank], (0, 1)).all():
        raise InputError(f"A matrix of tags must have {tags} columns of zeros and ones.")
    partly_blank = blank.any(axis=1) & ~blank.all(axis=1)
    if partly_blank.any():
        row = partly_blank.argmax() + 1
        raise InputError(f"Row {row} of the labels is blank for only some tags.")
    return matrix
