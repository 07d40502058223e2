"""From a pool and its learners to a calibrated blend."""

from wcp.ensemble.blend import NETWORK, SUPERVISED_BASELINE, Blend, Blending, fit_blend
from wcp.ensemble.hash_order import HashOrder
from wcp.ensemble.held_out import HeldOut
from wcp.ensemble.learner import Fit, Learner
from wcp.ensemble.pool import Pool, make_pool
from wcp.ensemble.spec import EnsembleFit, EnsembleSpec
