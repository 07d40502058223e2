"""All that there is to learn from, and the folds in which its labels are held out."""

import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wcp.targets import UNLABELED, Target
from wcp.training.batches import PseudoLabels, TrainingSet, View, apply
from wcp.uncertainty.class_prior import ClassPrior, class_shares

FOLDS = 5
# A base learner reads no more labels than this, since more would take too long.
MOST_EXAMPLES = 5000
# So many labels fix an error to under a point, and splitting more would take seconds.
_MOST_HELD_OUT = 5000


class Fold(NamedTuple):
    """The labeled rows that one model is trained on, and those that it is scored on."""

    visible: Tensor
    validation: Tensor


@dataclass(frozen=True, kw_only=True)
class Pool:
    """The rows of one fit, as their modality stores them. Every tensor is on the CPU.

    Attributes
    ----------
    inputs : Tensor of shape (rows, ...)
        The stored examples.
    view : callable
        The function from stored inputs to a model's, plain or augmented.
    labels : Tensor of shape (rows, ...)
        The target's codes.
    target : Target
        What is predicted.
    labeled, unlabeled : Tensor
        Indices of rows. They are in random order, so the first few are a fair sample.
    folds : list of Fold
        The splits of `labeled`, with the largest validation set first.
    weights : Tensor of shape (rows,)
        How much the user wants each label to matter within its stratum.
    duplicate_weight : Tensor of shape (rows,)
        Each label's weight as evidence. A group of near-duplicates counts once.
    drawn : Tensor of shape (rows,)
        Whether wcp drew the row at random to be labeled.
    is_pseudo_labeled : Tensor of shape (rows,)
        Whether the row's label only comes from a class's name. It is then never held out.
    label_shares : Tensor of shape (strata,)
        The strata's shares of the labels.
    prior : ClassPrior
        Their shares of all rows, as far as those are known.
    sample : Tensor
        The indices of the unlabeled rows that every learner scores.
    pseudo_labels : PseudoLabels or None
        The base learners' soft labels, which guide the network.
    """

    inputs: Tensor
    view: View
    labels: Tensor
    target: Target
    labeled: Tensor
    unlabeled: Tensor
    folds: list[Fold]
    weights: Tensor
    duplicate_weight: Tensor
    drawn: Tensor
    is_pseudo_labeled: Tensor
    label_shares: Tensor
    prior: ClassPrior
    sample: Tensor
    pseudo_labels: PseudoLabels | None = None

    @property
    def validation(self) -> Tensor:
        """The held-out rows of each fold in turn."""
        return torch.cat([fold.validation for fold in self.folds])

    @cached_property
    def copies(self) -> Tensor:
        """How often each row of `sample` occurs in it."""
        rows = [row.tobytes() for row in self.inputs[self.sample].numpy()]
        counts = Counter(rows)
        return torch.tensor([counts[row] for row in rows])

    def scores(self, model: Callable, rows: Tensor, device: torch.device | str = "cpu") -> Tensor:
        """Apply `model` to these rows in batches, and gather its outputs on the CPU."""
        return apply(model, self.inputs[rows], self.view, torch.device(device))

    def subsample(self, labeled: Tensor, most: int = MOST_EXAMPLES) -> Tensor:
        """Take the first `most` of these rows, and one of each stratum that those lack."""
        strata = self.target.strata(self.labels[labeled])
        _, first_indices = np.unique(strata, return_index=True)
        beyond = torch.from_numpy(first_indices[first_indices >= most])
        return torch.cat([labeled[:most], labeled[beyond]])

    def examples(self, visible: Tensor, most: int = MOST_EXAMPLES) -> tuple[Tensor, Tensor, Tensor]:
        """Give the model inputs, codes and weights of about `most` of the `visible` rows."""
        rows = self.subsample(visible, most)
        return self.view(self.inputs[rows], "plain"), self.labels[rows], self.weights[rows]

    def training_set(self, inputs: Tensor, *visible: Tensor) -> TrainingSet:
        """Make the data for a network with one member for each set of `visible` rows."""
        # The labels are weighted so that the network learns the logit adjustment.
        odds = self.prior.logit_adjustment.exp()
        stratum_weights = odds / (odds @ self.label_shares)
        labeled_share = len(self.labeled) / len(self.labels)
        return TrainingSet(
            inputs=inputs,
            codes=self.labels,
            labeled=visible,
            class_prior=self.prior.shares.lerp(self.label_shares, labeled_share),
            view=self.view,
            pseudo_labels=self.pseudo_labels,
            weights=self.weights * stratum_weights[self.target.strata(self.labels)],
            divergence=self.target.divergence,
        )


def make_pool(
    *,
    inputs: Tensor,
    view: View,
    labels: Tensor,
    target: Target,
    groups: Tensor | None = None,
    weights: Tensor | None = None,
    drawn: Tensor | None = None,
    is_pseudo_labeled: Tensor | None = None,
) -> Pool:
    """Shuffle the rows, and split the labeled ones into folds.

    Rows that have the same number in `groups` are held out together. By default each row is alone.
    `Pool` describes the other arguments.
    """
    if groups is None:
        groups = torch.arange(len(labels))
    if weights is None:
        weights = torch.ones(len(labels))
    if drawn is None:
        drawn = torch.zeros(len(labels), dtype=torch.bool)
    if is_pseudo_labeled is None:
        is_pseudo_labeled = torch.zeros(len(labels), dtype=torch.bool)

    strata = target.strata(labels)
    labeled, unlabeled = shuffled_rows(strata)
    annotated = labeled[~is_pseudo_labeled[labeled]]
    pseudo_labeled = labeled[is_pseudo_labeled[labeled]]
    folds = [
        Fold(visible=torch.cat([annotated[~mask], pseudo_labeled]), validation=annotated[mask])
        for mask in _validation_masks(strata[annotated].numpy(), groups[annotated].numpy())
    ]
    label_shares = class_shares(strata[labeled], int(strata.max()) + 1)
    return Pool(
        inputs=inputs,
        view=view,
        labels=labels,
        target=target,
        labeled=labeled,
        unlabeled=unlabeled,
        folds=folds,
        weights=weights,
        duplicate_weight=1 / groups.bincount()[groups],
        drawn=drawn,
        is_pseudo_labeled=is_pseudo_labeled,
        label_shares=label_shares,
        prior=ClassPrior.unadjusted(label_shares),
        sample=unlabeled[:0],
    )


def shuffled_rows(strata: Tensor) -> tuple[Tensor, Tensor]:
    """Give the indices of the labeled rows and of the others, each in random order."""
    rows = torch.randperm(len(strata))
    is_labeled = strata[rows] != UNLABELED
    return rows[is_labeled], rows[~is_labeled]


def _validation_masks(strata: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """Mark the labels that each fold holds out, the most first. None holds out a whole stratum."""
    from sklearn.model_selection import StratifiedGroupKFold

    # The splitter takes groups in the order of their numbers. The rows come shuffled, so numbering
    # each group by its first row makes that order random.
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    groups = first_rows[group_indices]
    eligible = np.flatnonzero(groups < _MOST_HELD_OUT)
    # The splitter refuses unless some stratum has a row for each fold, so a spare one is added.
    padded_strata = np.r_[strata[eligible], np.full(FOLDS, -1)]
    padded_groups = np.r_[groups[eligible], len(groups) + np.arange(FOLDS)]
    splitter = StratifiedGroupKFold(FOLDS)
    with warnings.catch_warnings(action="ignore"):  # It warns of the strata that are smaller.
        splits = list(splitter.split(X=padded_strata, y=padded_strata, groups=padded_groups))

    masks = []
    for _, validation in splits:
        mask = np.isin(groups, padded_groups[validation])
        in_lost_stratum = ~np.isin(strata, strata[~mask])
        masks.append(mask & ~np.isin(groups, groups[in_lost_stratum]))
    return sorted(masks, key=np.sum, reverse=True)
