"""Learners, one file each. `lineups.py` says which of them a fit uses."""

from wcp.fitting import Learner
from wcp.learners.boosting import BoostingLearner
from wcp.learners.committee import CommitteeLearner
from wcp.learners.forest import ForestLearner, MeanForestLearner
from wcp.learners.kernel import KernelLearner
from wcp.learners.linear import LinearLearner, SpellingLearner
from wcp.learners.network import NetworkLearner
from wcp.learners.process import ProcessLearner
from wcp.learners.tagging import TaggingLearner
from wcp.networks import Fitted

# Those whose models a run can hold.
LEARNERS = (
    *(LinearLearner, SpellingLearner, TaggingLearner, KernelLearner, ProcessLearner),
    *(ForestLearner, MeanForestLearner, BoostingLearner, CommitteeLearner, NetworkLearner),
)
