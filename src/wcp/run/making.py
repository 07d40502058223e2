"""From a pool to a run."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wcp.common import log
from wcp.fitting import NETWORK, TWIN, Blend, Fit, HeldOut, Lottery, Pool, blended
from wcp.fitting.blend import Blending
from wcp.fitting.estimate import gather_evidence
from wcp.fitting.learner import Scores, cross_fit
from wcp.fitting.novelty import MOST_NODES, Novelty
from wcp.io.examples import take
from wcp.learners.budget import fitted_to_budget
from wcp.learners.job import Job
from wcp.learners.lineups import SURVEYED_BY_NETWORK, lineup_for, plan
from wcp.learners.tuning import TuningLearner
from wcp.modalities import Modality, Named, Request, fit_modality
from wcp.modalities.embedding import embed
from wcp.networks import Network, Projection, copy_on
from wcp.run.material import Material
from wcp.run.model import Checked, Run
from wcp.training.batches import Hints
from wcp.training.checkpoints import Checkpoints

_NOVELTY_LABELS, _COSTLY_NODES = 2000, 1000  # the latter where each is a pass through a network
_FROZEN_TIME = 0.15  # of a budget, before fine-tuning
_MOST_TUNING = 1000  # steps; up to there, each label is seen about four times
_TUNED_LEAD = 1.0  # in standard errors, that a fine-tuned encoder needs over the frozen one


class Outcome(NamedTuple):
    modality: Modality
    fits: dict[str, Fit]
    held_out: HeldOut
    rivals: list[str]
    blending: Blending


def resumable(job: Job, pool: Pool, folder: Path, every: float, choices: Mapping[str, Any]) -> Job:
    digests = {"data": _digest(pool.inputs), "labels": _digest(pool.labels)}
    if (pool.weights[pool.labeled] != 1).any():
        digests["sample_weight"] = _digest(pool.weights)
    checkpoints = Checkpoints(folder, {**choices, "random_state": job.seed, **digests}, every)
    return replace(job, checkpoints=checkpoints, folds=_digest(pool.hidden))


def make_run(
    material: Material,
    pool: Pool,
    costs: Tensor,
    named: Named | None,
    job: Job,
    tuning: Request | None = None,
) -> Run:
    """With a request for `tuning`, the frozen encoder's model comes first and has to be beaten."""
    job = fitted_to_budget(job, pool, material.modality)
    first = job
    if tuning is not None and job.deadline is not None:
        now = time.monotonic()
        first = replace(job, deadline=now + _FROZEN_TIME * (job.deadline - now))
    fits, held_out = lineup_for(pool, material.modality, first, named).fit(pool)
    rivals = [name for name, fit in fits.items() if fit.model is not None and name != NETWORK]
    if not job.safeguard:
        rivals = []
    elif len(rivals) > 1 and TWIN in rivals:
        rivals.remove(TWIN)  # beside others it adds nothing but time
    outcome = Outcome(material.modality, fits, held_out, rivals, blended(held_out, NETWORK, rivals))
    if tuning is not None:
        request = replace(tuning, examples=take(tuning.examples, material.rows))
        outcome = _tuned_if_better(outcome, request, job)
    return _concluded(outcome, material, costs, job)


def _tuned_if_better(frozen: Outcome, request: Request, job: Job) -> Outcome:
    modality, device, pool = fit_modality(request), job.runtime.device, frozen.held_out.pool
    (column,), shift, scores = modality.columns, frozen.held_out.shift, frozen.blending.scores
    guesses = pool.target.guesses(scores.by_fold + shift, pool.mix.shares)
    pool = replace(
        pool,
        inputs=modality.encode(request.examples, device)[0],
        view=modality.view(job.flip),
        hints=Hints(pool.surveyed, guesses) if len(pool.surveyed) else None,
        surveyed=pool.surveyed[: SURVEYED_BY_NETWORK // 4],
    )
    known = torch.cat([pool.labeled, frozen.held_out.pool.surveyed])
    found = embed(modality.table(request.examples)[column.name][known.numpy()], column, device)[0]
    vectors = found.new_zeros(len(pool.inputs), found.shape[1]).index_put((known,), found)
    design = (modality.network(job.sized_for_gpu, job.seconds) or {}) | {"width": found.shape[1]}
    job.runtime.reseed(job.seed)
    design, recipe = plan(pool, modality, job, design)
    steps = job.steps or min(_MOST_TUNING, max(recipe.schedule.steps, len(pool.labeled) // 4))
    learner = TuningLearner(job, design, recipe.lasting(steps), vectors)
    fit, tuned = cross_fit(learner, pool, device)
    held_out = HeldOut(pool, {NETWORK: tuned.shifted(-shift)}, shift)
    if job.safeguard:
        gain, deviation = (
            held_out.gain(tuned.held, scores.held + shift) if len(tuned.held) else (0, 1)
        )
        if gain <= _TUNED_LEAD * deviation:
            log.info("Fine-tuning did no better on held-out labels, so the encoder stays frozen.")
            return frozen
    return Outcome(modality, {NETWORK: fit}, held_out, [], blended(held_out, NETWORK, []))


def _concluded(outcome: Outcome, material: Material, costs: Tensor, job: Job) -> Run:
    modality, fits, held_out, rivals, (weights, share, scores) = outcome
    pool, learnt = held_out.pool, held_out.shift
    held_out = replace(held_out, shift=learnt + costs)
    checked = _checked(held_out, scores, torch.from_numpy(material.rows))
    target = pool.target.settled(checked.answers, checked.labels)
    experts: dict[str, Any] = {name: fits[name].model for name in weights}
    bias = held_out.shift - weights[NETWORK] * learnt  # the network has learnt its part
    blend = Blend(experts, target, weights=torch.tensor(list(weights.values())), bias=bias)

    used = job.method not in ("supervised", "adversarial") and len(pool.unlabeled) > 0
    compared = used and job.safeguard and _has_equal_twin(fits, pool)
    evidence = gather_evidence(held_out, scores, rivals if compared else None, material.covered)
    given = pool.labeled[~pool.stand_in[pool.labeled]].numpy()
    return Run(
        modality,
        target,
        blend.eval(),
        {name: fits[name].design for name in experts},
        replace(evidence, network_share=share, used_unlabeled=used, left_out=material.left_out),
        fits[NETWORK].history,
        material.unlabeled,
        checked,
        _novelty(experts[NETWORK], modality, pool, job.runtime.device),
        torch.from_numpy(Lottery(material.fingerprints[given]).tickets),
    )


def _checked(held_out: HeldOut, scores: Scores, rows: Tensor) -> Checked:
    pool, labels, held = held_out.pool, held_out.labels, scores.held
    slips = pool.target.slips(held, labels) if len(labels) else torch.empty(0)
    weights = held_out.importance(pool.mix.shift)
    return Checked(
        rows[pool.hidden], labels, pool.target.answers(held + held_out.shift), weights, slips
    )


def _has_equal_twin(fits: Mapping[str, Fit], pool: Pool) -> bool:
    """With few unlabeled rows, what the method gains it gains on the labeled ones."""
    steps = {name: fit.history[-1]["step"] for name, fit in fits.items() if fit.history}
    return steps.get(TWIN, 0) >= steps[NETWORK] and len(pool.unlabeled) >= len(pool.labeled)


def _novelty(network: Network, modality: Modality, pool: Pool, device: torch.device) -> Novelty:
    projection = network.prepare if isinstance(network.prepare, Projection) else None
    labeled = pool.some(pool.labeled, _NOVELTY_LABELS if projection else _COSTLY_NODES // 2)
    others = max(0, (MOST_NODES if projection else _COSTLY_NODES) - len(labeled))
    rows, strata = torch.cat([labeled, pool.unlabeled[:others]]), pool.target.strata(pool.labels)
    if projection is None:
        features = pool.scores(copy_on(device, network).features, rows, device)
    else:
        features = modality.points(pool.inputs[rows])
    # The learnt metric plays down what does not part the known classes, and may part a new one.
    return Novelty.fit(features, strata[labeled], Projection.fit(features))


def _digest(tensor: Tensor) -> str:
    return hashlib.sha256(tensor.contiguous().numpy().data).hexdigest()
