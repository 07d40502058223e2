"""The losses and their searches. This package needs no library but torch.

Start at `losses.py`, which holds the settings. A call makes a clean pass (`call.py`), in which
a search finds the worst perturbation (`searches.py`, `masks.py`), and then a perturbed pass
(`base.py`). `consistency.py` has the terms for classes, and `bends.py` the term for regression.
"""

from wcp.perturb.adversarial import AdversarialLoss
from wcp.perturb.base import PerturbationLoss
from wcp.perturb.divergences import KL, Bernoulli, Divergence, SquaredError
from wcp.perturb.losses import VATLoss, WCPLoss
from wcp.perturb.masks import MaskSearch, RandomMask, SharedMask, SpectralMask
from wcp.perturb.searches import PowerSearch, RandomSearch, ReleasedSearch, Search, SharedSearch
from wcp.perturb.spaces import Perturbation, Radius, Relative

__all__ = [
    "KL",
    "AdversarialLoss",
    "Bernoulli",
    "Divergence",
    "MaskSearch",
    "Perturbation",
    "PerturbationLoss",
    "PowerSearch",
    "Radius",
    "RandomMask",
    "RandomSearch",
    "Relative",
    "ReleasedSearch",
    "Search",
    "SharedMask",
    "SharedSearch",
    "SpectralMask",
    "SquaredError",
    "VATLoss",
    "WCPLoss",
]
