"""The one course of a fit: labels-only learners, a survey of the pool, the network, the blend."""

from dataclasses import dataclass, field, replace

import torch

from wcp.common import advance
from wcp.fitting.blend import NETWORK
from wcp.fitting.held_out import HeldOut
from wcp.fitting.learner import CPU, Fit, Learner, cross_fit, weighted
from wcp.fitting.pool import FOLDS, Pool
from wcp.training.batches import Hints


@dataclass
class Lineup:
    """The learners of one fit. The `scouts` go first, and tell the network about the pool."""

    network: Learner
    scouts: dict[str, Learner]
    surveyed: int  # how many unlabeled rows they all look at
    folds: int = FOLDS  # how many the learners can afford
    device: torch.device = CPU  # where they look
    share: float = 0.7  # of the blend, that the network gets before any evidence
    expected: dict[str, float] = field(default_factory=dict)  # the scouts' parts, if not 1
    adapts: bool = True  # whether the network is trained to suit the pool's mix

    def fit(self, pool: Pool) -> tuple[dict[str, Fit], HeldOut]:
        pool = replace(pool, folds=pool.folds[: self.folds])
        pool, fits, scores = replace(pool, surveyed=pool.unlabeled[: self.surveyed]), {}, {}
        for done, (name, learner) in enumerate(self.scouts.items()):
            advance("labels-only models", done, len(self.scouts))
            fits[name], scores[name] = cross_fit(learner, pool, self.device)
        if fits and len(pool.surveyed):
            pool = _surveyed(HeldOut(pool, scores, pool.mix.shift, expected=self.expected), fits)

        taught = pool if self.adapts else replace(pool, mix=pool.mix.unshifted(pool.given_mix))
        fits[NETWORK], network = cross_fit(self.network, taught, self.device)
        shift = taught.mix.shift
        return fits, HeldOut(
            pool, {**scores, NETWORK: network.shifted(-shift)}, shift, self.share, self.expected
        )


def _surveyed(held_out: HeldOut, fits: dict[str, Fit]) -> Pool:
    """The pool with its estimated mix, and with first guesses for some of its rows.

    Those are the best scout's if it has its own, for more rows; and else the blend's.
    """
    pool, scores = held_out.pool, list(held_out.scores.values())
    blend = weighted(scores, held_out.weights(scores, held_out.parts(list(held_out.scores))))
    mix = pool.target.pool_mix(held_out.survey(blend))
    if len(pool.folds) == 1:  # a costly network's only scout is its own twin
        return replace(pool, mix=mix)
    ranked = [name for name, fit in fits.items() if fit.guesses]
    if len(held_out.labels):
        ranked = sorted([*ranked, *fits], key=lambda n: held_out.error(held_out.scores[n].held))
    # A fold that hides nothing was not scored, and may take any other's guesses.
    by_fold = blend.by_fold[torch.arange(len(pool.folds)) % len(blend.by_fold)]
    guide = (ranked and fits[ranked[0]].guesses) or Hints(pool.surveyed, by_fold)
    hints = Hints(guide.rows, pool.target.guesses(guide.guesses, mix.shares))
    return replace(pool, mix=mix, hints=hints)
