"""The course of a fit, from the user's examples to a run."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wcp.common import log
from wcp.data.examples import take
from wcp.ensemble import Pool
from wcp.learners.budget import fitted_to_budget
from wcp.learners.config import FitConfig
from wcp.learners.selection import choose_ensemble
from wcp.modalities import Request, fit_modality
from wcp.run.assembly import assemble_run
from wcp.run.candidate import Candidate, fit_candidate
from wcp.run.encoded_data import EncodedData, Labels, encode_data
from wcp.run.finetuning import config_while_frozen, fine_tune, is_clearly_better
from wcp.run.model import Run
from wcp.run.pooling import PreparedPool, prepare_pool
from wcp.training import ranks
from wcp.training.checkpoints import Checkpoints


class CheckpointOptions(NamedTuple):
    """Where a fit keeps its state, how many seconds apart, and the parameters that it is for."""

    folder: Path
    every: float
    parameters: Mapping[str, Any]


def fit_run(
    request: Request, labels: Labels, config: FitConfig, checkpoints: CheckpointOptions | None
) -> Run:
    """Take examples and their labels through the whole course of a fit."""
    frozen_request = request
    if request.finetune:
        fit_modality(request)  # This fails now if there is nothing to fine-tune.
        frozen_request = replace(request, finetune=False, frozen=True)

    with config.runtime.seeded(config.seed), torch.enable_grad():
        with ranks.in_step():
            data = encode_data(frozen_request, labels, config)
        prepared = prepare_pool(data, labels, config)
        if checkpoints is not None:
            config = _with_checkpoints(config, prepared.pool, checkpoints)
        config = fitted_to_budget(config, prepared.pool, data.modality)
        if request.finetune:
            candidate = _fit_frozen_then_tuned(request, data, prepared, config)
        else:
            candidate = _fit_ensemble(data, prepared, config)
        return assemble_run(candidate, data, prepared.class_weight_bias, config)


def _fit_ensemble(data: EncodedData, prepared: PreparedPool, config: FitConfig) -> Candidate:
    spec = choose_ensemble(prepared.pool, data.modality, config, prepared.name_embeddings)
    return fit_candidate(spec, prepared.pool, data.modality, safeguard=config.safeguard)


def _fit_frozen_then_tuned(
    request: Request, data: EncodedData, prepared: PreparedPool, config: FitConfig
) -> Candidate:
    """Fit the frozen encoder's ensemble, which fine-tuning starts from and has to beat."""
    frozen = _fit_ensemble(data, prepared, config_while_frozen(config))
    pool_request = replace(request, examples=take(request.examples, data.rows))
    tuned = fine_tune(frozen, pool_request, config)
    if config.safeguard and not is_clearly_better(tuned, frozen):
        log.info("Fine-tuning did no better on held-out labels, so the encoder stays frozen.")
        return frozen
    return tuned


def _with_checkpoints(config: FitConfig, pool: Pool, options: CheckpointOptions) -> FitConfig:
    """Open the checkpoints, which must be of the same parameters, data and labels."""
    identity = {
        **options.parameters,
        "random_state": config.seed,
        "data": _digest(pool.inputs),
        "labels": _digest(pool.labels),
    }
    if (pool.weights[pool.labeled] != 1).any():
        identity["sample_weight"] = _digest(pool.weights)
    checkpoints = Checkpoints(options.folder, identity, options.every)
    return replace(config, checkpoints=checkpoints, folds=_digest(pool.validation))


def _digest(tensor: Tensor) -> str:
    return hashlib.sha256(tensor.contiguous().numpy().data).hexdigest()
