"""A second candidate, whose encoder is trained too, and whether it beats the frozen one."""

import time
from dataclasses import replace

import torch
from torch import Tensor

from wcp.ensemble import NETWORK, EnsembleSpec, Pool
from wcp.learners.config import FitConfig
from wcp.learners.finetune import FineTuningLearner
from wcp.learners.network_plan import plan_network
from wcp.learners.selection import NETWORK_SAMPLE_SIZE
from wcp.modalities import Modality, Request, fit_modality
from wcp.modalities.embedding import embed
from wcp.run.candidate import Candidate, fit_candidate
from wcp.training.batches import PseudoLabels

# The frozen encoder's candidate gets this share of a time budget.
_FROZEN_TIME_SHARE = 0.15
# A step for every four labels shows each of them about four times.
_LABELS_PER_STEP = 4
_MOST_STEPS = 1000
# Every fold's encoder has to read the sample, so it is smaller than a single network's.
_SAMPLE_SIZE = NETWORK_SAMPLE_SIZE // 4
# A fine-tuned encoder needs a lead of this many standard errors over the frozen one.
_NEEDED_LEAD = 1.0


def config_while_frozen(config: FitConfig) -> FitConfig:
    """Leave most of a time budget for the fine-tuning that follows."""
    if config.deadline is None:
        return config
    now = time.monotonic()
    return replace(config, deadline=now + _FROZEN_TIME_SHARE * (config.deadline - now))


def fine_tune(frozen: Candidate, request: Request, config: FitConfig) -> Candidate:
    """Train the encoder on the rows and folds of `frozen`, whose examples are in `request`."""
    modality = fit_modality(request)
    device = config.runtime.device
    inputs, _ = modality.encode(request.examples, device)
    pool = replace(
        frozen.held_out.pool,
        inputs=inputs,
        view=modality.view(config.flip),
        pseudo_labels=_pseudo_labels(frozen),
    )
    vectors = _frozen_vectors(pool, modality, request, device)
    config.runtime.reseed(config.seed)  # Whether an encoder had to run must not matter.

    plan = plan_network(pool, modality, config, encoder_width=vectors.shape[1])
    assert plan is not None
    steps = max(plan.recipe.schedule.steps, len(pool.labeled) // _LABELS_PER_STEP)
    recipe = plan.recipe.lasting(config.steps or min(_MOST_STEPS, steps))
    spec = EnsembleSpec(
        network=FineTuningLearner(config, plan.design, recipe, vectors),
        sample_size=min(len(pool.sample), _SAMPLE_SIZE),
        device=device,
        adapts_to_prior=config.method != "supervised",
    )
    return fit_candidate(spec, pool, modality, safeguard=config.safeguard)


def is_clearly_better(tuned: Candidate, frozen: Candidate) -> bool:
    """Tell whether the held-out labels speak for the fine-tuned encoder."""
    held_out = tuned.held_out
    if not len(held_out.labels):
        return False
    gain = held_out.gain(
        ours=held_out.scores[NETWORK].out_of_fold + held_out.logit_adjustment,
        theirs=frozen.blending.scores.out_of_fold + frozen.held_out.logit_adjustment,
    )
    return gain.mean > _NEEDED_LEAD * gain.standard_error


def _pseudo_labels(frozen: Candidate) -> PseudoLabels | None:
    """Label the pool's sample with the frozen encoder's blend."""
    pool = frozen.held_out.pool
    if not len(pool.sample):
        return None
    scores = frozen.blending.scores.by_fold + frozen.held_out.logit_adjustment
    return PseudoLabels(pool.sample, pool.target.pseudo_labels(scores, pool.prior.shares))


def _frozen_vectors(
    pool: Pool, modality: Modality, request: Request, device: torch.device
) -> Tensor:
    """Encode the labeled rows and the sample, for the head to start from. Other rows get zeros."""
    (column,) = modality.columns
    rows = torch.cat([pool.labeled, pool.sample])
    cells = modality.table(request.examples)[column.name][rows.numpy()]
    vectors, _ = embed(cells, column, device)
    return vectors.new_zeros(len(pool.inputs), vectors.shape[1]).index_put((rows,), vectors)
