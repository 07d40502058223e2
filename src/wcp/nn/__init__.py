"""The networks, and the base of all fitted torch modules."""

from wcp.nn.committee import Committee, Vote
from wcp.nn.fitted import Fitted, copy_on
from wcp.nn.network import Network
from wcp.nn.own_model import OwnModel, build_own_network
