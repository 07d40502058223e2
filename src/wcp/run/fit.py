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
from wcp.data.examples import take
from wcp.ensemble import NETWORK, SUPERVISED_BASELINE, Blend, Fit, HashOrder, HeldOut, Pool, blended
from wcp.ensemble.assessment import gather_evidence
from wcp.ensemble.blend import Blending
from wcp.ensemble.learner import Scores, cross_fit
from wcp.geometry import Projection
from wcp.learners.budget import fitted_to_budget
from wcp.learners.config import FitConfig
from wcp.learners.finetune import FineTuningLearner
from wcp.learners.selection import NETWORK_SAMPLE_SIZE, choose_ensemble, plan
from wcp.modalities import Modality, NameEmbeddings, Request, fit_modality
from wcp.modalities.embedding import embed
from wcp.nn import Network, copy_on
from wcp.run.encoded_data import EncodedData, Labels, pooled, screened
from wcp.run.model import HeldOutLabels, Run
from wcp.training import ranks
from wcp.training.batches import PseudoLabels
from wcp.training.checkpoints import Checkpoints
from wcp.uncertainty.novelty import MOST_NODES, Novelty

_NOVELTY_LABELS, _COSTLY_NODES = 2000, 1000  # the latter where each is a pass through a network
_FROZEN_TIME = 0.15  # of a budget, before fine-tuning
_MOST_TUNING = 1000  # steps; up to there, each label is seen about four times
_TUNED_LEAD = 1.0  # in standard errors, that a fine-tuned encoder needs over the frozen one


class Outcome(NamedTuple):
    modality: Modality
    fits: dict[str, Fit]
    held_out: HeldOut
    base_names: list[str]
    blending: Blending


class CheckpointOptions(NamedTuple):
    """Where a fit keeps its state, how many seconds apart, and the parameters that it is for."""

    folder: Path
    every: float
    parameters: Mapping[str, Any]


def fit_run(
    request: Request, labels: Labels, config: FitConfig, checkpoints: CheckpointOptions | None
) -> Run:
    """Take examples and their labels through the whole course of a fit."""
    tuning = request if request.finetune else None
    if tuning:
        fit_modality(tuning)  # This fails now if there is nothing to fine-tune.
        request = replace(request, finetune=False, frozen=True)
    with config.runtime.seeded(config.seed), torch.enable_grad():
        with ranks.in_step():
            material = screened(request, labels, config)
        pool, costs, named = pooled(material, labels, config)
        if checkpoints is not None:
            config = resumable(config, pool, *checkpoints)
        return _fitted(material, pool, costs, named, config, tuning)


def resumable(
    config: FitConfig, pool: Pool, folder: Path, every: float, choices: Mapping[str, Any]
) -> FitConfig:
    digests = {"data": _digest(pool.inputs), "labels": _digest(pool.labels)}
    if (pool.weights[pool.labeled] != 1).any():
        digests["sample_weight"] = _digest(pool.weights)
    checkpoints = Checkpoints(folder, {**choices, "random_state": config.seed, **digests}, every)
    return replace(config, checkpoints=checkpoints, folds=_digest(pool.validation))


def _fitted(
    material: EncodedData,
    pool: Pool,
    costs: Tensor,
    named: NameEmbeddings | None,
    config: FitConfig,
    tuning: Request | None = None,
) -> Run:
    """With a request for `tuning`, the frozen encoder's model comes first and has to be beaten."""
    config = fitted_to_budget(config, pool, material.modality)
    first = config
    if tuning is not None and config.deadline is not None:
        now = time.monotonic()
        first = replace(config, deadline=now + _FROZEN_TIME * (config.deadline - now))
    fits, held_out = choose_ensemble(pool, material.modality, first, named).fit(pool)
    base_names = [name for name, fit in fits.items() if fit.model is not None and name != NETWORK]
    if not config.safeguard:
        base_names = []
    elif len(base_names) > 1 and SUPERVISED_BASELINE in base_names:
        base_names.remove(SUPERVISED_BASELINE)  # beside others it adds nothing but time
    outcome = Outcome(
        material.modality, fits, held_out, base_names, blended(held_out, NETWORK, base_names)
    )
    if tuning is not None:
        request = replace(tuning, examples=take(tuning.examples, material.rows))
        outcome = _tuned_if_better(outcome, request, config)
    return _concluded(outcome, material, costs, config)


def _tuned_if_better(frozen: Outcome, request: Request, config: FitConfig) -> Outcome:
    modality, device, pool = fit_modality(request), config.runtime.device, frozen.held_out.pool
    (column,), logit_adjustment, scores = (
        modality.columns,
        frozen.held_out.logit_adjustment,
        frozen.blending.scores,
    )
    guesses = pool.target.pseudo_labels(scores.by_fold + logit_adjustment, pool.prior.shares)
    pool = replace(
        pool,
        inputs=modality.encode(request.examples, device)[0],
        view=modality.view(config.flip),
        pseudo_labels=PseudoLabels(pool.sample, guesses) if len(pool.sample) else None,
        sample=pool.sample[: NETWORK_SAMPLE_SIZE // 4],
    )
    known = torch.cat([pool.labeled, frozen.held_out.pool.sample])
    found = embed(modality.table(request.examples)[column.name][known.numpy()], column, device)[0]
    vectors = found.new_zeros(len(pool.inputs), found.shape[1]).index_put((known,), found)
    design = (modality.network(config.sized_for_gpu, config.seconds) or {}) | {
        "width": found.shape[1]
    }
    config.runtime.reseed(config.seed)
    design, recipe = plan(pool, modality, config, design)
    steps = config.steps or min(_MOST_TUNING, max(recipe.schedule.steps, len(pool.labeled) // 4))
    learner = FineTuningLearner(config, design, recipe.lasting(steps), vectors)
    fit, tuned = cross_fit(learner, pool, device)
    held_out = HeldOut(pool, {NETWORK: tuned.adjusted(-logit_adjustment)}, logit_adjustment)
    if config.safeguard:
        gain, deviation = (
            held_out.gain(tuned.out_of_fold, scores.out_of_fold + logit_adjustment)
            if len(tuned.out_of_fold)
            else (0, 1)
        )
        if gain <= _TUNED_LEAD * deviation:
            log.info("Fine-tuning did no better on held-out labels, so the encoder stays frozen.")
            return frozen
    return Outcome(modality, {NETWORK: fit}, held_out, [], blended(held_out, NETWORK, []))


def _concluded(outcome: Outcome, material: EncodedData, costs: Tensor, config: FitConfig) -> Run:
    modality, fits, held_out, base_names, (weights, share, scores) = outcome
    pool, learnt = held_out.pool, held_out.logit_adjustment
    held_out = replace(held_out, logit_adjustment=learnt + costs)
    checked = _checked(held_out, scores, torch.from_numpy(material.rows))
    target = pool.target.calibrated(checked.predictions, checked.labels)
    experts: dict[str, Any] = {name: fits[name].model for name in weights}
    bias = held_out.logit_adjustment - weights[NETWORK] * learnt  # the network has learnt its part
    blend = Blend(experts, target, weights=torch.tensor(list(weights.values())), bias=bias)

    used = config.method not in ("supervised", "adversarial") and len(pool.unlabeled) > 0
    compared = used and config.safeguard and _has_equal_twin(fits, pool)
    evidence = gather_evidence(held_out, scores, base_names if compared else None, material.covered)
    given = pool.labeled[~pool.is_pseudo_labeled[pool.labeled]].numpy()
    return Run(
        modality,
        target,
        blend.eval(),
        {name: fits[name].design for name in experts},
        replace(evidence, network_share=share, used_unlabeled=used, left_out=material.left_out),
        fits[NETWORK].history,
        material.unlabeled,
        checked,
        _novelty(experts[NETWORK], modality, pool, config.runtime.device),
        torch.from_numpy(HashOrder(material.fingerprints[given]).row_hashes),
    )


def _checked(held_out: HeldOut, scores: Scores, rows: Tensor) -> HeldOutLabels:
    pool, labels, out_of_fold = held_out.pool, held_out.labels, scores.out_of_fold
    label_error_probability = (
        pool.target.label_error_probability(out_of_fold, labels) if len(labels) else torch.empty(0)
    )
    weights = held_out.importance(pool.prior.logit_adjustment)
    return HeldOutLabels(
        rows[pool.validation],
        labels,
        pool.target.predictions(out_of_fold + held_out.logit_adjustment),
        weights,
        label_error_probability,
    )


def _has_equal_twin(fits: Mapping[str, Fit], pool: Pool) -> bool:
    """With few unlabeled rows, what the method gains it gains on the labeled ones."""
    steps = {name: fit.history[-1]["step"] for name, fit in fits.items() if fit.history}
    return steps.get(SUPERVISED_BASELINE, 0) >= steps[NETWORK] and len(pool.unlabeled) >= len(
        pool.labeled
    )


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
