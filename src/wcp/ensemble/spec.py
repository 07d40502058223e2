"""The one course of every fit: the base learners, what they tell of the pool, then the network."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch

from wcp.common import advance
from wcp.ensemble.blend import NETWORK
from wcp.ensemble.held_out import DEFAULT_NETWORK_SHARE, HeldOut
from wcp.ensemble.learner import CPU, Fit, Learner, Scores, cross_fit
from wcp.ensemble.pool import FOLDS, Pool
from wcp.training.batches import PseudoLabels
from wcp.uncertainty.class_prior import ClassPrior


class EnsembleFit(NamedTuple):
    """Each learner's fit by its name, and their out-of-fold scores."""

    fits: dict[str, Fit]
    held_out: HeldOut


@dataclass(kw_only=True)
class EnsembleSpec:
    """The learners of one fit.

    Attributes
    ----------
    base_learners : dict of str to Learner
        They go first, and give the network the pool's class prior and pseudo-labels.
    network : Learner or None
        The learner that is trained on the unlabeled rows too.
    sample_size : int
        How many unlabeled rows they all score.
    folds : int
        How many of the pool's folds they can afford.
    device : torch.device
        Where their final models score the sample.
    network_share, prior_weights
        See `HeldOut`.
    adapts_to_prior : bool
        Whether the network is trained to suit the pool's class mix, or the labels' own.
    """

    base_learners: dict[str, Learner] = field(default_factory=dict)
    network: Learner | None = None
    sample_size: int = 0
    folds: int = FOLDS
    device: torch.device = CPU
    network_share: float = DEFAULT_NETWORK_SHARE
    prior_weights: Mapping[str, float] = field(default_factory=dict)
    adapts_to_prior: bool = True

    def fit(self, pool: Pool) -> EnsembleFit:
        """Cross-fit every learner on `pool`."""
        folds = pool.folds[: self.folds]
        pool = replace(pool, folds=folds, sample=pool.unlabeled[: self.sample_size])
        base = self._fit_base_learners(pool)
        if self.network is None:
            return base
        if base.fits and len(pool.sample):
            pool = _with_prior_and_pseudo_labels(base)

        training_pool = pool
        if not self.adapts_to_prior:
            training_pool = replace(pool, prior=ClassPrior.unadjusted(pool.label_shares))
        fit, scores = cross_fit(self.network, training_pool, self.device)
        # The network has learnt this adjustment, and `HeldOut` keeps all scores without it.
        logit_adjustment = training_pool.prior.logit_adjustment
        held_out = replace(
            base.held_out,
            pool=pool,
            scores=base.held_out.scores | {NETWORK: scores.adjusted(-logit_adjustment)},
            logit_adjustment=logit_adjustment,
        )
        return EnsembleFit(base.fits | {NETWORK: fit}, held_out)

    def _fit_base_learners(self, pool: Pool) -> EnsembleFit:
        fits = {}
        scores = {}
        for done, (name, learner) in enumerate(self.base_learners.items()):
            advance("labels-only models", done, len(self.base_learners))
            fits[name], scores[name] = cross_fit(learner, pool, self.device)
        held_out = HeldOut(
            pool=pool,
            scores=scores,
            logit_adjustment=pool.prior.logit_adjustment,
            network_share=self.network_share,
            prior_weights=self.prior_weights,
        )
        return EnsembleFit(fits, held_out)


def _with_prior_and_pseudo_labels(base: EnsembleFit) -> Pool:
    """Give the pool with what the base learners tell of its unlabeled rows."""
    held_out = base.held_out
    pool = held_out.pool
    _, blend = held_out.stack(list(base.fits))
    prior = pool.target.estimate_prior(held_out.scored_sample(blend))
    # A costly network's only base learner is its supervised baseline, which has nothing to teach.
    if len(pool.folds) == 1:
        return replace(pool, prior=prior)
    teacher = _teacher_scores(base, blend)
    probabilities = pool.target.pseudo_labels(teacher.probabilities, prior.shares)
    return replace(pool, prior=prior, pseudo_labels=PseudoLabels(teacher.rows, probabilities))


def _teacher_scores(base: EnsembleFit, blend: Scores) -> PseudoLabels:
    """Take the best learner's scores if it offers its own, for more rows, and else the blend's."""
    fits, held_out = base
    candidates = [name for name, fit in fits.items() if fit.pseudo_labels]
    if len(held_out.labels):
        # Those that offer scores stand first, so that they win a tie.
        candidates += list(fits)
        candidates.sort(key=lambda name: held_out.error(held_out.scores[name].out_of_fold))
    offered = fits[candidates[0]].pseudo_labels if candidates else None
    if offered is not None:
        return offered
    # A fold that holds out nothing was not scored, and may take any other's scores.
    folds = torch.arange(len(held_out.pool.folds)) % len(blend.by_fold)
    return PseudoLabels(held_out.pool.sample, blend.by_fold[folds])
