"""The one course of a fit: labels-only learners, a survey of the pool, the network, the blend."""

from dataclasses import dataclass, replace

import torch

from wcp.common import advance
from wcp.fitting.blend import NETWORK
from wcp.fitting.held_out import HeldOut
from wcp.fitting.learner import CPU, Fit, Learner, cross_fit, weighted
from wcp.fitting.pool import FOLDS, Pool
from wcp.targets.class_mix import balanced
from wcp.training.batches import Hints


@dataclass
class Lineup:
    """The learners of one fit. The `scouts` go first, and tell the network about the pool."""

    network: Learner
    scouts: dict[str, Learner]
    surveyed: int  # how many unlabeled rows they all look at
    folds: int = FOLDS  # how many the learners can afford
    device: torch.device = CPU  # where they look
    adapts: bool = True  # whether the network is trained to suit the pool's mix

    def fit(self, pool: Pool) -> tuple[dict[str, Fit], HeldOut]:
        pool = replace(pool, folds=pool.folds[: self.folds])
        pool, fits, scores = replace(pool, surveyed=pool.unlabeled[: self.surveyed]), {}, {}
        for done, (name, learner) in enumerate(self.scouts.items()):
            advance("labels-only models", done, len(self.scouts))
            fits[name], scores[name] = cross_fit(learner, pool, self.device)
        if fits and len(pool.surveyed):
            pool = _surveyed(HeldOut(pool, scores, pool.mix.shift), fits)

        taught = pool if self.adapts else replace(pool, mix=pool.mix.unshifted(pool.given_mix))
        fits[NETWORK], network = cross_fit(self.network, taught, self.device)
        shift = taught.mix.shift
        return fits, HeldOut(pool, {**scores, NETWORK: network.shifted(-shift)}, shift)


def _surveyed(held_out: HeldOut, fits: dict[str, Fit]) -> Pool:
    """The pool with its estimated mix, and with a scout's guesses if one has any."""
    pool, scores = held_out.pool, list(held_out.scores.values())
    mix = pool.target.pool_mix(held_out.survey(weighted(scores, held_out.weights(scores))))
    guide = next((fit.guesses for fit in fits.values() if fit.guesses), None)
    hints = guide and Hints(guide.rows, balanced(guide.guesses, mix.shares))
    return replace(pool, mix=mix, hints=hints)
