"""The one course of a fit: labels-only learners, a survey of the pool, the network, the blend."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from wcp.common import advance
from wcp.fitting.blend import NETWORK
from wcp.fitting.held_out import HeldOut
from wcp.fitting.learner import Fit, Learner, cross_fit
from wcp.fitting.pool import FOLDS, Pool
from wcp.networks import copy_on
from wcp.targets.class_mix import balanced
from wcp.training.batches import Hints


@dataclass
class Lineup:
    """The learners of one fit. The `scouts` go first, and tell the network about the pool."""

    network: Learner
    scouts: dict[str, Learner]
    surveyed: int  # how many unlabeled rows the scouts look at
    folds: int = FOLDS  # how many the learners can afford
    device: torch.device = torch.device("cpu")  # noqa: RUF009  (where the scouts look)

    def fit(self, pool: Pool) -> tuple[dict[str, Fit], HeldOut]:
        pool, fits, scores = replace(pool, folds=pool.folds[: self.folds]), {}, {}
        for done, (name, learner) in enumerate(self.scouts.items()):
            advance("labels-only models", done, len(self.scouts))
            fits[name], scores[name] = cross_fit(learner, pool)
        rows = torch.cat([fold.hidden for fold in pool.folds])
        held_out = HeldOut(pool.target, rows, pool.labels[rows], pool.given_mix, pool.mix, scores)
        if fits and len(sample := pool.unlabeled[: self.surveyed]):
            pool = self._survey(pool, sample, fits, held_out)

        fits[NETWORK], network = cross_fit(self.network, pool)
        held_out = replace(held_out, mix=pool.mix)  # which the network was trained to suit
        return fits, replace(held_out, scores={**scores, NETWORK: network - held_out.shift})

    def _survey(self, pool: Pool, sample: Tensor, fits: dict[str, Fit], held_out: HeldOut) -> Pool:
        """The pool with its estimated mix, and with a scout's guesses if one has any."""

        def scores(fit: Fit) -> Tensor:
            if fit.model is None:
                return torch.stack([fit.blind(n, sample) for n in range(len(pool.folds))]).mean(0)
            return pool.scores(copy_on(self.device, fit.model), sample, self.device)

        weights = held_out.weights([held_out.scores[name] for name in fits])
        answers = pool.target.answers(torch.stack(list(map(scores, fits.values())), -1) @ weights)
        mix = pool.target.pool_mix(answers, pool.labels[pool.labeled])
        guide = next((fit.guesses for fit in fits.values() if fit.guesses), None)
        hints = guide and Hints(guide.rows, balanced(guide.guesses, mix))
        labeled_share = len(pool.labeled) / len(pool.labels)
        return replace(pool, mix=mix.lerp(pool.given_mix, labeled_share), hints=hints)
