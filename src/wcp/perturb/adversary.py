"""A loss's searches, with the sizes that its user has named."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from wcp.perturb.clean_pass import CleanPass
from wcp.perturb.masks import MaskSearch
from wcp.perturb.searches import Search
from wcp.perturb.spaces import Perturbation, Radius, Sizes


@dataclass(frozen=True)
class Adversary:
    """The settings of `WCPLoss` that decide the perturbation. A size of None was not named."""

    search: Search
    mask: MaskSearch
    epsilon: Radius | None
    weight_epsilon: Radius | None
    drop_ratio: float | None
    drop_layers: Sequence[str] | None

    @property
    def probes(self) -> bool:
        """Whether either search makes passes of its own through the clean graph."""
        return self.search.probes or self.mask.probes

    def sizes(self, defaults: Sizes) -> Sizes:
        """Take each size as the user named it, or else from `defaults`."""
        sizes = defaults
        if self.epsilon is not None:
            sizes = replace(sizes, epsilon=self.epsilon)
        if self.weight_epsilon is not None:
            sizes = replace(sizes, weight_epsilon=self.weight_epsilon)
        if self.drop_ratio is not None:
            sizes = replace(sizes, drop_ratio=self.drop_ratio, drop_harm=None)
        return sizes

    def perturb(self, clean: CleanPass) -> Perturbation:
        """Search each space whose size is not zero."""
        worst = self.search(clean) if clean.sizes.epsilon or clean.shifted else Perturbation()
        if clean.dropped:
            worst.keep = clean.masks(self.mask(clean))
        return worst
