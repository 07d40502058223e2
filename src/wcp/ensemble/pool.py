"""Everything that there is to learn from, and which labels are hidden from whom."""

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
_MOST_HELD_OUT = 5000  # they fix an error to under a point, and dealing more would take seconds


class Fold(NamedTuple):
    visible: Tensor
    validation: Tensor


@dataclass(frozen=True)
class Pool:
    """Examples as their modality stores them. Every tensor is on the CPU."""

    inputs: Tensor
    view: View  # from stored inputs to a model's
    labels: Tensor  # as the target codes them
    target: Target
    labeled: Tensor  # rows, like all others in random order: the first few are a fair sample
    unlabeled: Tensor
    folds: list[Fold]
    weights: Tensor  # by row: how much the user wants its label to matter within its stratum
    duplicate_weight: Tensor  # by row: its label's worth as evidence, which near-duplicates share
    drawn: Tensor  # by row: whether wcp drew it at random to be labeled
    is_pseudo_labeled: (
        Tensor  # by row: whether its label is only a guess from a name, and never held out
    )
    label_shares: Tensor  # the strata's shares of the labels
    prior: ClassPrior  # and of all rows, as far as that is known
    sample: Tensor  # the unlabeled rows that every learner is asked about
    pseudo_labels: PseudoLabels | None = None

    @property
    def validation(self) -> Tensor:
        return torch.cat([fold.validation for fold in self.folds])

    @cached_property
    def copies(self) -> Tensor:
        """How often each surveyed row is among them."""
        rows = [row.tobytes() for row in self.inputs[self.sample].numpy()]
        counts = Counter(rows)
        return torch.tensor([counts[row] for row in rows])

    def scores(self, model: Callable, rows: Tensor, device: torch.device | str = "cpu") -> Tensor:
        return apply(model, self.inputs[rows], self.view, torch.device(device))

    def some(self, labeled: Tensor, most: int) -> Tensor:
        """At `most` so many of those rows, but some of every stratum."""
        firsts = np.unique(self.target.strata(self.labels[labeled]), return_index=True)[1]
        beyond = torch.from_numpy(firsts[firsts >= most])
        return torch.cat([labeled[:most], labeled[beyond]])

    def examples(self, visible: Tensor, most: int = 5000) -> tuple[Tensor, Tensor, Tensor]:
        """Model inputs, their labels and their weights; not all, if that would take too long."""
        rows = self.some(visible, most)
        return self.view(self.inputs[rows], "plain"), self.labels[rows], self.weights[rows]

    def training_set(self, inputs: Tensor, *visible: Tensor) -> TrainingSet:
        """For a network of as many members as there are sets of `visible` rows."""
        # Labels are weighed so that the network learns the shift.
        scales = self.prior.logit_adjustment.exp() / (
            self.prior.logit_adjustment.exp() @ self.label_shares
        )
        weights = self.weights * scales[self.target.strata(self.labels)]
        prior = self.prior.shares.lerp(self.label_shares, len(self.labeled) / len(self.labels))
        about = self.view, self.pseudo_labels, weights, self.target.divergence
        return TrainingSet(inputs, self.labels, visible, prior, *about)


def make_pool(
    inputs: Tensor,
    view: View,
    labels: Tensor,
    target: Target,
    groups: Tensor | None = None,
    weights: Tensor | None = None,
    drawn: Tensor | None = None,
    is_pseudo_labeled: Tensor | None = None,
) -> Pool:
    """Rows that share one of the `groups` are hidden together. By default each is alone."""
    strata, (labeled, unlabeled) = target.strata(labels), shuffled(target.strata(labels))
    groups = torch.arange(len(labels)) if groups is None else groups
    nobody = torch.zeros(len(labels), dtype=torch.bool)
    drawn, is_pseudo_labeled = (
        nobody if mask is None else mask for mask in (drawn, is_pseudo_labeled)
    )
    real, guessed = labeled[~is_pseudo_labeled[labeled]], labeled[is_pseudo_labeled[labeled]]
    masks = _deal(strata[real].numpy(), groups[real].numpy())
    folds = [Fold(torch.cat([real[~mask], guessed]), real[mask]) for mask in masks]
    weights = torch.ones(len(labels)) if weights is None else weights
    prior = class_shares(strata[labeled], int(strata.max()) + 1)
    about = (
        weights,
        1 / groups.bincount()[groups],
        drawn,
        is_pseudo_labeled,
        prior,
        ClassPrior.unadjusted(prior),
    )
    return Pool(inputs, view, labels, target, labeled, unlabeled, folds, *about, unlabeled[:0])


def shuffled(strata: Tensor) -> tuple[Tensor, Tensor]:
    """The labeled rows and the others, each in random order."""
    rows = torch.randperm(len(strata))
    return rows[strata[rows] != UNLABELED], rows[strata[rows] == UNLABELED]


def _deal(strata: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """Which labels each fold hides, the largest first. No fold hides the whole of a stratum."""
    from sklearn.model_selection import StratifiedGroupKFold

    # The splitter deals groups in the order of their numbers, and the rows come shuffled.
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    groups, spare = firsts[places], np.arange(FOLDS)
    dealt = np.flatnonzero(groups < _MOST_HELD_OUT)
    # It refuses unless some stratum has a row for each fold, so a spare one is added.
    padded = np.r_[strata[dealt], np.full(FOLDS, -1)], np.r_[groups[dealt], len(groups) + spare]
    with warnings.catch_warnings(action="ignore"):  # about strata that are smaller
        splits = list(StratifiedGroupKFold(FOLDS).split(padded[0], *padded))
    masks = []
    for _, chosen in splits:
        mask = np.isin(groups, padded[1][chosen])
        masks.append(mask & ~np.isin(groups, groups[~np.isin(strata, strata[~mask])]))
    return sorted(masks, key=np.sum, reverse=True)
