"""Everything that there is to learn from, and which labels are hidden from whom."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wcp.targets import UNLABELED, Target
from wcp.targets.class_mix import label_mix
from wcp.training.batches import Hints, TrainingSet, View, apply

FOLDS = 5
_MOST_HELD_OUT = 5000  # they fix an error to under a point, and dealing more would take seconds


class Fold(NamedTuple):
    visible: Tensor
    hidden: Tensor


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
    given_mix: Tensor  # the strata's shares of the labels
    mix: Tensor  # and of all rows, as far as that is known
    hints: Hints | None = None

    def scores(self, model: nn.Module, rows: Tensor, device: torch.device | str = "cpu") -> Tensor:
        return apply(model, self.inputs[rows], self.view, torch.device(device))

    def examples(self, visible: Tensor, most: int = 5000) -> tuple[Tensor, Tensor]:
        """Model inputs and labels: at `most` so many, to bound the time, but of every stratum."""
        firsts = np.unique(self.target.strata(self.labels[visible]), return_index=True)[1]
        rows = torch.cat([visible[:most], visible[firsts[firsts >= most]]])
        return self.view(self.inputs[rows], "plain"), self.labels[rows]

    def training_set(self, inputs: Tensor, *visible: Tensor) -> TrainingSet:
        """For a network of as many members as there are sets of `visible` rows."""
        return TrainingSet(inputs, self.labels, visible, self.mix, self.view, self.hints)


def make_pool(
    inputs: Tensor, view: View, labels: Tensor, target: Target, groups: Tensor | None = None
) -> Pool:
    """Rows that share one of the `groups` are hidden together. By default each is alone."""
    strata, rows = target.strata(labels), torch.randperm(len(labels))
    labeled, unlabeled = rows[strata[rows] != UNLABELED], rows[strata[rows] == UNLABELED]
    together = (labeled if groups is None else groups[labeled]).numpy()
    folds = [Fold(labeled[~m], labeled[m]) for m in _deal(strata[labeled].numpy(), together)]
    mix = label_mix(strata[labeled], int(strata.max()) + 1)
    return Pool(inputs, view, labels, target, labeled, unlabeled, folds, mix, mix)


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
