"""The probability that a label is wrong."""

import torch
from torch import Tensor

# These shares of wrong labels are considered, at these prior odds: most people make few mistakes.
_ERROR_RATES = torch.tensor([0.002, 0.01, 0.03, 0.08, 0.2])
_ERROR_RATE_ODDS = torch.tensor([30.0, 30, 25, 12, 3])
# Wrong labels make calibration timid, so the model may be surer than it says.
_INVERSE_TEMPERATURES = torch.tensor([1, 1.4, 2, 3])
_INVERSE_TEMPERATURE_ODDS = torch.tensor([2.0, 3, 2, 1])


def label_error_probability(scores: Tensor, codes: Tensor) -> Tensor:
    """Give the posterior probability that each class label is wrong.

    A label is either right, as often as the model expects, or flipped to any other class. The rate
    of flips and the model's temperature are unknown, and are averaged over.

    Parameters
    ----------
    scores : Tensor of shape (labels, classes)
        The calibrated logits of a model that did not see the label.
    codes : Tensor of shape (labels,)
        The labels.

    Returns
    -------
    Tensor of shape (labels,)
    """
    rows = torch.arange(len(codes))
    other_classes = scores.shape[1] - 1
    by_temperature = [
        (inverse_temperature * scores).softmax(dim=1)[rows, codes]
        for inverse_temperature in _INVERSE_TEMPERATURES
    ]
    # From here on the axes are the temperature, the error rate and the label.
    label_probability = torch.stack(by_temperature)[:, None]
    error_rates = _ERROR_RATES[:, None]
    flipped = error_rates * (1 - label_probability) / other_classes
    likelihood = flipped + (1 - error_rates) * label_probability
    log_prior = _INVERSE_TEMPERATURE_ODDS.outer(_ERROR_RATE_ODDS).log()
    posterior = (likelihood.log().sum(dim=2) + log_prior).flatten().softmax(dim=0)
    return posterior @ (flipped / likelihood).flatten(0, 1)
