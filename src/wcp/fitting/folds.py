"""Which labels are held out from whom."""

import torch
from torch import Tensor

NEVER_HELD_OUT = -1


def assign_folds(codes: Tensor, count: int) -> Tensor:
    """A fold for each label, every class dealt round them. A class's only label is kept."""
    shuffled = torch.randperm(len(codes))
    order = shuffled[codes[shuffled].argsort(stable=True)]
    folds = torch.empty_like(codes)
    folds[order] = torch.arange(len(codes)) % count
    return torch.where(codes.bincount()[codes] > 1, folds, NEVER_HELD_OUT)
