"""Small images are learnt from scratch or go through an encoder, as a quick trial decides."""

from dataclasses import replace

import torch
from torch import Tensor

from wcp.common import InputError, log
from wcp.data.examples import take
from wcp.ensemble import EnsembleSpec, Learner, Pool, make_pool
from wcp.ensemble.pool import shuffled_rows
from wcp.geometry import Projection
from wcp.learners.config import FitConfig
from wcp.learners.graph import GraphLearner
from wcp.learners.kernel_ridge import KernelRidgeLearner
from wcp.learners.space import Space
from wcp.modalities import Modality, Request, defaults, fit_modality
from wcp.modalities.pixels import Pixels
from wcp.targets import LearnerName, Target
from wcp.training.batches import as_stored

# Below this side an encoder sees only a blur.
_SMALLEST_SIDE = 24
# The trial takes so many labels, or so many for each class if that is more.
_TRIAL_LABELS = 200
_TRIAL_LABELS_PER_CLASS = 4
# So many unlabeled rows join the graph on raw pixels.
_TRIAL_UNLABELED = 4000
# Where raw pixels leave only this share of a constant prediction's error, a convnet will leave
# next to none.
_EASY = 0.35
# Elsewhere the encoder must have this share of their error, because a convnet also beats them.
_CLEARLY_BETTER = 0.6


def select_encoder(
    request: Request, codes: Tensor, target: Target, config: FitConfig
) -> tuple[Request, Modality]:
    """Fit the modality, and give it with the request that now says which encoder it uses."""
    config.runtime.reseed(config.seed)
    modality = fit_modality(request)
    chosen_by_user = request.encoder or request.own_model or config.method
    if chosen_by_user or not _might_be_encoded(modality):
        return request, modality
    with_encoder = replace(request, encoder=defaults.ENCODERS["image"])
    if not _encoder_wins(with_encoder, modality, codes, target, config):
        return replace(request, encoder="none"), modality
    log.info(f"Reading the images with {with_encoder.encoder}. `--encoder none` does without.")
    return with_encoder, fit_modality(with_encoder)


def looks_like_photos(modality: Modality) -> bool:
    """Tell whether it reads small images in colour. Without labels, those pass for photos."""
    return _might_be_encoded(modality) and modality.shape[2] == 3


def _might_be_encoded(modality: Modality) -> bool:
    return type(modality) is Pixels and min(modality.shape[:2]) >= _SMALLEST_SIDE


def _encoder_wins(
    request: Request, pixels: Modality, codes: Tensor, target: Target, config: FitConfig
) -> bool:
    """Compare quick learners on raw `pixels` with one on the vectors of the request's encoder."""
    labeled, unlabeled = shuffled_rows(target.strata(codes))
    labeled = labeled[: max(_TRIAL_LABELS, _TRIAL_LABELS_PER_CLASS * len(target.names))]
    sampled_codes = torch.full_like(codes, target.blank).index_put((labeled,), codes[labeled])
    target, codes = target.restricted_to(sampled_codes)  # The sample may lack some classes.
    if len(labeled) < 2 * len(target.names):  # These are too few to tell.
        return looks_like_photos(pixels)

    def trial_pool(modality: Modality, rows: Tensor) -> Pool:
        examples = take(request.examples, rows.numpy())
        inputs, readable = modality.encode(examples, config.runtime.device)
        config.runtime.reseed(config.seed)  # Whether an encoder had to run must not matter.
        return make_pool(
            inputs=modality.points(inputs),
            view=as_stored,
            labels=codes[rows[readable]],
            target=target,
        )

    pixel_pool = trial_pool(pixels, torch.cat([labeled, unlabeled[:_TRIAL_UNLABELED]]))
    pixel_error = _best_error(pixel_pool, with_graph=LearnerName.GRAPH in target.ensemble.learners)
    if pixel_error <= _EASY * _constant_error(pixel_pool):
        return False
    try:
        encoded_pool = trial_pool(fit_modality(request), labeled)
    except InputError as failure:
        log.warning(f"{failure} The images are learnt from scratch.")
        return False
    return _best_error(encoded_pool, with_graph=False) < _CLEARLY_BETTER * pixel_error


def _best_error(pool: Pool, *, with_graph: bool) -> float:
    """Give the held-out error of kernel ridge regression, or of the graph if that is lower."""
    projection = Projection.fit(pool.inputs)
    learners: list[Learner] = [KernelRidgeLearner(projection)]
    if with_graph:
        learners.append(GraphLearner(Space.of(pool, projection), _TRIAL_UNLABELED))
    spec = EnsembleSpec(base_learners={learner.name: learner for learner in learners})
    held_out = spec.fit(pool).held_out
    errors = (held_out.errors(scores.out_of_fold).mean() for scores in held_out.scores.values())
    return float(min(errors))


def _constant_error(pool: Pool) -> Tensor:
    """Give the error of predicting the same for every row."""
    target = pool.target
    labels = pool.labels[pool.labeled]
    scores = target.constant_scores(target.label_vectors(labels).mean(dim=0))
    return target.errors(scores.expand(len(labels), -1), labels).mean()
