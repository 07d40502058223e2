"""The classes' shares of the pool, which the labels' shares need not match."""

import torch
from torch import Tensor

# A "surprise" of 1 is what the labels' sampling noise explains. Trust in the estimate rises from
# none to full over these ranges: sooner for equal counts, which are someone's choice and say
# little about the pool, and otherwise only well beyond chance.
_SURPRISE_IF_EQUAL, _SURPRISE_OTHERWISE = (0.7, 2.5), (2.0, 5.0)
_FLOOR = 0.01  # of the labels' mix, kept in each round: a share that reaches zero never recovers
_ROUNDS = 50  # a fixed number, as stopping short only leaves the estimate nearer the labels' mix


def label_mix(codes: Tensor, classes: int) -> Tensor:
    return codes.bincount(minlength=classes) / len(codes)


def estimate_class_mix(predictions: Tensor, codes: Tensor) -> Tensor:
    """The pool's mix, from calibrated `predictions` on it by a model trained on labels `codes`.

    A wrong mix is ruinous, but every estimate from few labels is noisy. So the labels' own mix
    stands until the pool's mean prediction strays from it by more than that noise explains.
    """
    counts = codes.bincount(minlength=predictions.shape[1])
    given = counts / len(codes)
    noise = (predictions * (1 - predictions)).mean(0).sum() / len(codes)
    surprise = (predictions.mean(0) - given).square().sum() / noise.clamp_min(1e-12)
    low, high = _SURPRISE_IF_EQUAL if counts.max() - counts.min() <= 1 else _SURPRISE_OTHERWISE
    trust = ((surprise - low) / (high - low)).clamp(0, 1)

    mix = given  # expectation–maximisation (Saerens et al., 2002)
    for _ in range(_ROUNDS):
        shifted = predictions * (mix / given)
        mix = (shifted / shifted.sum(1, keepdim=True)).mean(0).lerp(given, _FLOOR)
    return given.lerp(mix, trust)


def balanced(scores: Tensor, mix: Tensor) -> Tensor:
    """Probabilities from `scores`, [..., row, class], with each class scaled to its `mix`."""
    probabilities = scores.softmax(-1)
    for _ in range(20):  # Sinkhorn's scaling; guesses need the mix only roughly
        probabilities = probabilities * (mix / probabilities.mean(-2, keepdim=True))
        probabilities /= probabilities.sum(-1, keepdim=True)
    return torch.nan_to_num(probabilities)
