"""Virtual adversarial training (Miyato et al., 2017), and its control."""

from functools import partial

from wcp.methods.worst_case import WCP
from wcp.perturb import VATLoss


class VAT(WCP):
    make_loss = VATLoss


class VATEntropy(WCP):
    """VAT with entropy minimisation."""

    make_loss = partial(VATLoss, entropy=1.0)


class RandomDirections(WCP):
    """VAT without its search."""

    make_loss = partial(VATLoss, search="random")
