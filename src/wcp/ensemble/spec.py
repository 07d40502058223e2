"""The one course of a fit: labels-only learners, a survey of the pool, the network, the blend."""

from dataclasses import dataclass, field, replace

import torch

from wcp.common import advance
from wcp.ensemble.blend import NETWORK
from wcp.ensemble.held_out import HeldOut
from wcp.ensemble.learner import CPU, Fit, Learner, cross_fit, weighted
from wcp.ensemble.pool import FOLDS, Pool
from wcp.training.batches import PseudoLabels


@dataclass
class EnsembleSpec:
    """The learners of one fit. The `scouts` go first, and tell the network about the pool."""

    network: Learner
    base_learners: dict[str, Learner]
    sample: int  # how many unlabeled rows they all look at
    folds: int = FOLDS  # how many the learners can afford
    device: torch.device = CPU  # where they look
    share: float = 0.7  # of the blend, that the network gets before any evidence
    expected: dict[str, float] = field(default_factory=dict)  # the scouts' parts, if not 1
    adapts: bool = True  # whether the network is trained to suit the pool's mix

    def fit(self, pool: Pool) -> tuple[dict[str, Fit], HeldOut]:
        pool = replace(pool, folds=pool.folds[: self.folds])
        pool, fits, scores = replace(pool, sample=pool.unlabeled[: self.sample]), {}, {}
        for done, (name, learner) in enumerate(self.base_learners.items()):
            advance("labels-only models", done, len(self.base_learners))
            fits[name], scores[name] = cross_fit(learner, pool, self.device)
        if fits and len(pool.sample):
            pool = _surveyed(
                HeldOut(pool, scores, pool.prior.logit_adjustment, expected=self.expected), fits
            )

        taught = (
            pool if self.adapts else replace(pool, prior=pool.prior.unadjusted(pool.label_shares))
        )
        fits[NETWORK], network = cross_fit(self.network, taught, self.device)
        logit_adjustment = taught.prior.logit_adjustment
        return fits, HeldOut(
            pool,
            {**scores, NETWORK: network.adjusted(-logit_adjustment)},
            logit_adjustment,
            self.share,
            self.expected,
        )


def _surveyed(held_out: HeldOut, fits: dict[str, Fit]) -> Pool:
    """The pool with its estimated mix, and with first guesses for some of its rows.

    Those are the best scout's if it has its own, for more rows; and else the blend's.
    """
    pool, scores = held_out.pool, list(held_out.scores.values())
    blend = weighted(scores, held_out.weights(scores, held_out.parts(list(held_out.scores))))
    prior = pool.target.estimate_prior(held_out.survey(blend))
    if len(pool.folds) == 1:  # a costly network's only scout is its own twin
        return replace(pool, prior=prior)
    ranked = [name for name, fit in fits.items() if fit.pseudo_labels]
    if len(held_out.labels):
        ranked = sorted(
            [*ranked, *fits], key=lambda n: held_out.error(held_out.scores[n].out_of_fold)
        )
    # A fold that hides nothing was not scored, and may take any other's guesses.
    by_fold = blend.by_fold[torch.arange(len(pool.folds)) % len(blend.by_fold)]
    guide = (ranked and fits[ranked[0]].pseudo_labels) or PseudoLabels(pool.sample, by_fold)
    pseudo_labels = PseudoLabels(
        guide.rows, pool.target.pseudo_labels(guide.probabilities, prior.shares)
    )
    return replace(pool, prior=prior, pseudo_labels=pseudo_labels)
