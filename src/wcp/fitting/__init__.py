"""From a pool and its learners to a calibrated blend, with the evidence for it."""

from wcp.fitting.blend import NETWORK, TWIN, Blend, blended
from wcp.fitting.evidence import Evidence
from wcp.fitting.held_out import HeldOut
from wcp.fitting.learner import Fit, Learner
from wcp.fitting.lineup import Lineup
from wcp.fitting.lottery import Lottery
from wcp.fitting.pool import Pool, make_pool
