"""Which learners suit a kind of target, and how they are set up and blended for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal


class LearnerName(StrEnum):
    """The built-in learners, as a run and its report name them."""

    LINEAR = "linear"
    PLAIN_LINEAR = "plain_linear"
    CHAR_NGRAMS = "spelling"
    TAGGING = "tagging"
    KERNEL_RIDGE = "kernel"
    GAUSSIAN_PROCESS = "process"
    FOREST = "forest"
    MEAN_FOREST = "mean_forest"
    BOOSTING = "boosting"
    GRAPH = "graph"
    NAMES = "names"
    COMMITTEE = "committee"
    NETWORK = "network"
    SUPERVISED_BASELINE = "labels_only"


# These need nothing of a target but `Target`'s own methods.
GENERAL_LEARNERS = frozenset(
    {
        LearnerName.LINEAR,
        LearnerName.PLAIN_LINEAR,
        LearnerName.KERNEL_RIDGE,
        LearnerName.GAUSSIAN_PROCESS,
        LearnerName.BOOSTING,
    }
)

# This is the network's expected share of a blend in which it is one voice among many.
MODEST_NETWORK_SHARE = 0.3


def _continuous_prior_weights() -> dict[str, float]:
    return {LearnerName.GAUSSIAN_PROCESS: 8.0, LearnerName.BOOSTING: 4.0, LearnerName.TAGGING: 12.0}


@dataclass(frozen=True)
class EnsembleDefaults:
    """A target's settings for the ensemble. The defaults suit any target.

    Parameters
    ----------
    learners : frozenset of LearnerName
        The base learners that a fit may use, where the data suits them too.
    prior_weights : mapping of str to float
        The weights that base learners are expected to get, relative to 1 for the others.
    prior_width : float, default=1.0
        A factor on the width of the prior round those weights.
    network_share : float, default=0.3
        The network's share of the blend before any label has been scored.
    favours_network : bool, default=False
        Whether the network takes over the blend where it makes fewer errors than the others, or
        where no label can be held out.
    splitter : {"best", "random"}, default="best"
        How boosted trees choose a cut. Exact cuts find a threshold, and random ones suit a target
        that varies smoothly.
    extra_depth : int, default=0
        The levels that are added to each boosted tree.
    tunes_kernel : bool, default=False
        Whether the Gaussian process fits its length scales by the marginal likelihood.
    whitens_locally : bool, default=False
        Whether the learnt metric shrinks the directions in which neighbours differ.
    """

    learners: frozenset[LearnerName] = GENERAL_LEARNERS | {
        LearnerName.MEAN_FOREST,
        LearnerName.CHAR_NGRAMS,
    }
    prior_weights: Mapping[str, float] = field(default_factory=_continuous_prior_weights)
    prior_width: float = 1.0
    network_share: float = MODEST_NETWORK_SHARE
    favours_network: bool = False
    splitter: Literal["best", "random"] = "best"
    extra_depth: int = 0
    tunes_kernel: bool = False
    whitens_locally: bool = False
