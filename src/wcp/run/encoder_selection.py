"""Small images are learnt from scratch or go through an encoder, as a quick trial decides."""

from dataclasses import replace

import torch
from torch import Tensor

from wcp.common import InputError, log
from wcp.data.examples import take
from wcp.ensemble import Learner, Pool, make_pool
from wcp.ensemble.learner import cross_fit
from wcp.ensemble.pool import shuffled
from wcp.geometry import Projection
from wcp.learners.config import FitConfig
from wcp.learners.graph import GraphLearner
from wcp.learners.kernel_ridge import KernelRidgeLearner
from wcp.learners.space import Space
from wcp.modalities import Modality, Request, defaults, fit_modality
from wcp.modalities.pixels import Pixels
from wcp.targets import LearnerName, Target
from wcp.training.batches import as_stored

_SMALLEST_SIDE = 24  # below it an encoder sees only a blur
_LABELS, _LABELS_PER_CLASS, _NEIGHBOURS = 200, 4, 4000
# Where raw pixels leave only this share of a blind guess's error, a convnet will leave next to
# none. Elsewhere the encoder must have this share of their error, as a convnet also beats them.
_EASY, _CLEARLY_BETTER = 0.35, 0.6


def select_encoder(
    request: Request, codes: Tensor, target: Target, config: FitConfig
) -> tuple[Request, Modality]:
    config.runtime.reseed(config.seed)
    modality = fit_modality(request)
    unasked = not (request.encoder or request.own_model or config.method)
    if unasked and _might_be_encoded(modality):
        encoded = replace(request, encoder=defaults.ENCODERS["image"])
        if _encoder_wins(encoded, modality, codes, target, config):
            log.info(f"Reading the images with {encoded.encoder}. `--encoder none` does without.")
            return encoded, fit_modality(encoded)
        return replace(request, encoder="none"), modality
    return request, modality


def _might_be_encoded(modality: Modality) -> bool:
    return type(modality) is Pixels and min(modality.shape[:2]) >= _SMALLEST_SIDE


def looks_like_photos(modality: Modality) -> bool:
    """Without labels to go by, small images in colour are taken for photos."""
    return _might_be_encoded(modality) and modality.shape[2] == 3


def _encoder_wins(
    request: Request, pixels: Modality, codes: Tensor, target: Target, config: FitConfig
) -> bool:
    labeled, unlabeled = shuffled(target.strata(codes))
    labeled = labeled[: max(_LABELS, _LABELS_PER_CLASS * len(target.names))]
    # The sample may lack some of the classes.
    sampled = torch.full_like(codes, target.blank).index_put((labeled,), codes[labeled])
    target, codes = target.restricted_to(sampled)

    def trial(modality: Modality, rows: Tensor) -> tuple[Pool, Space]:
        inputs, readable = modality.encode(
            take(request.examples, rows.numpy()), config.runtime.device
        )
        config.runtime.reseed(config.seed)
        pool = make_pool(modality.points(inputs), as_stored, codes[rows[readable]], target)
        return pool, Space.of(pool, Projection.fit(pool.inputs))

    def error(learner: Learner, pool: Pool) -> float:
        out_of_fold = cross_fit(learner, pool)[1].out_of_fold
        return float(target.errors(out_of_fold, pool.labels[pool.validation]).mean())

    if len(labeled) < 2 * len(target.names):  # too few to tell
        return looks_like_photos(pixels)
    pool, space = trial(pixels, torch.cat([labeled, unlabeled[:_NEIGHBOURS]]))
    raw = error(KernelRidgeLearner(space.projection), pool)
    if LearnerName.GRAPH in target.ensemble.learners:
        raw = min(raw, error(GraphLearner(space, _NEIGHBOURS), pool))
    known = pool.labels[pool.labeled]
    predict_fold = target.constant_scores(target.label_vectors(known).mean(0)).expand(
        len(known), -1
    )
    if raw <= _EASY * target.errors(predict_fold, known).mean():
        return False
    try:
        pool, space = trial(fit_modality(request), labeled)
    except InputError as failure:
        log.warning(f"{failure} The images are learnt from scratch.")
        return False
    return error(KernelRidgeLearner(space.projection), pool) < _CLEARLY_BETTER * raw
