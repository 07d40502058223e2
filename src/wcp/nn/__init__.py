"""The networks, and the base of all fitted torch modules."""

from wcp.nn.architectures import OwnModel, build_network
from wcp.nn.committee import Committee, Vote
from wcp.nn.fitted import Fitted, Network, copy_on
