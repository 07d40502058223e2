"""Learners, one file each. `lineups.py` says which of them a fit uses."""

from wcp.fitting import Learner
from wcp.learners.committee import CommitteeLearner
from wcp.learners.forest import ForestLearner
from wcp.learners.kernel import KernelLearner
from wcp.learners.linear import LinearLearner
from wcp.learners.network import NetworkLearner
from wcp.networks import Fitted

# Those whose models a run can hold.
LEARNERS = (LinearLearner, KernelLearner, ForestLearner, CommitteeLearner, NetworkLearner)
