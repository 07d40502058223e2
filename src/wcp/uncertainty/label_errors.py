"""Which labels are likelier wrong than right."""

import torch
from torch import Tensor

# The shares of wrong labels that are entertained, and their prior odds: most people make few.
_RATES, _ODDS = torch.tensor([[0.002, 0.01, 0.03, 0.08, 0.2], [30, 30, 25, 12, 3]])
# Slips make calibration timid, so the model may be surer than it says.
_SHARPENINGS, _SHARPENING_ODDS = torch.tensor([[1, 1.4, 2, 3], [2, 3, 2, 1]])


def label_error_probability(scores: Tensor, codes: Tensor) -> Tensor:
    """For each label, given the calibrated `scores` of a model that did not see it.

    A label is either right, as often as the model expects, or a slip to any other class.
    """
    rows = torch.arange(len(codes))
    right = torch.stack([(n * scores).softmax(1)[rows, codes] for n in _SHARPENINGS])[:, None]
    slip = _RATES[:, None] * (1 - right) / (scores.shape[1] - 1)
    either = slip + (1 - _RATES[:, None]) * right
    belief = (either.log().sum(2) + _SHARPENING_ODDS.outer(_ODDS).log()).flatten().softmax(0)
    return belief @ (slip / either).flatten(0, 1)
