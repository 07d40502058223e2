"""The learners, one file each. `selection.py` says which of them a fit uses."""

from wcp.ensemble import Learner
from wcp.learners.boosting import BoostingLearner
from wcp.learners.committee import CommitteeLearner
from wcp.learners.forest import ForestLearner, MeanForestLearner
from wcp.learners.gaussian_process import GaussianProcessLearner
from wcp.learners.kernel_ridge import KernelRidgeLearner
from wcp.learners.linear import CharNgramLearner, LinearLearner
from wcp.learners.network import NetworkLearner
from wcp.learners.scikit_learn import as_learners
from wcp.learners.tagging import TaggingLearner
from wcp.nn import Fitted

# A run can hold the models of these learners.
LEARNERS: tuple[type[Learner], ...] = (
    LinearLearner,
    CharNgramLearner,
    TaggingLearner,
    KernelRidgeLearner,
    GaussianProcessLearner,
    ForestLearner,
    MeanForestLearner,
    BoostingLearner,
    CommitteeLearner,
    NetworkLearner,
)
