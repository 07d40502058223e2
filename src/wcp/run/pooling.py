"""From stored inputs and their labels to a pool, with names standing in for missing labels."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from wcp.common import InputError, log
from wcp.ensemble import Pool, make_pool
from wcp.ensemble.near_duplicates import near_duplicates
from wcp.ensemble.pool import shuffled_rows
from wcp.learners import names, tagging
from wcp.learners.config import FitConfig
from wcp.modalities import NameEmbeddings
from wcp.run.encoded_data import EncodedData, Labels
from wcp.targets import UNLABELED, LearnerName, Target

_MOST_NAMES_SHOWN = 8


class PreparedPool(NamedTuple):
    """A pool, and what a fit keeps beside it.

    Attributes
    ----------
    pool : Pool
        What the learners are given.
    class_weight_bias : Tensor of shape (strata,)
        The part of the sample weights that whole strata share, to be added to the final scores.
    named : NameEmbeddings or None
        The outputs' names, if they can be compared with the rows.
    """

    pool: Pool
    class_weight_bias: Tensor
    name_embeddings: NameEmbeddings | None


def prepare_pool(data: EncodedData, labels: Labels, config: FitConfig) -> PreparedPool:
    """Complete the labels, group their near-duplicates, and split them into folds."""
    descriptions = labels.target.descriptions
    name_embeddings = (
        data.modality.name_embeddings(descriptions, config.runtime.device) if descriptions else None
    )
    config.runtime.reseed(config.seed)  # Whether an encoder had to run must not matter.
    is_annotated = labels.strata[data.rows] != UNLABELED
    target, codes = _fill_missing_outputs(
        labels.target, labels.codes[data.rows], data.inputs, name_embeddings
    )
    strata = target.strata(codes)
    if (strata == UNLABELED).all():
        raise InputError("No row has a label. Label a few; `wcp suggest` picks them.")

    labeled, unlabeled = shuffled_rows(strata)
    groups = torch.arange(len(codes))
    groups[labeled] = labeled[near_duplicates(data.points, labeled, unlabeled)]
    # Left to the learners, a stratum's weight would pass for its share of the pool, and be undone.
    weights = labels.weights[data.rows].where(is_annotated, 1)
    weight_sums = strata[labeled].bincount(weights=weights[labeled])
    stratum_weights = (weight_sums / strata[labeled].bincount()).float()
    pool = make_pool(
        inputs=data.inputs,
        view=data.modality.view(config.flip),
        labels=codes,
        target=target,
        groups=groups,
        weights=weights / stratum_weights[strata],
        drawn=torch.from_numpy(data.drawn),
        is_pseudo_labeled=(strata != UNLABELED) & ~is_annotated,
    )
    log.info(
        f"{int(is_annotated.sum()):,} labeled rows {target}, and {data.unlabeled:,} unlabeled."
    )
    log_weights = stratum_weights.log()
    return PreparedPool(
        pool, class_weight_bias=log_weights - log_weights.mean(), name_embeddings=name_embeddings
    )


def _fill_missing_outputs(
    target: Target, codes: Tensor, inputs: Tensor, name_embeddings: NameEmbeddings | None
) -> tuple[Target, Tensor]:
    """Seed the listed outputs that have no label from their names, where a learner can do that."""
    missing = target.outputs_without_labels(codes)
    if not missing:
        return target, codes
    if LearnerName.NAMES in target.ensemble.learners:
        return _fill_missing_classes(target, codes, inputs, name_embeddings, missing)
    if LearnerName.TAGGING in target.ensemble.learners and name_embeddings is not None:
        rows, seeds = tagging.seed_labels(name_embeddings, inputs)
        return target, codes.index_put((rows,), seeds)
    return target, codes


def _fill_missing_classes(
    target: Target,
    codes: Tensor,
    inputs: Tensor,
    name_embeddings: NameEmbeddings | None,
    missing: Sequence[str],
) -> tuple[Target, Tensor]:
    """Seed the `missing` classes from their names if possible, and else drop them."""
    shown = ", ".join(map(repr, missing[:_MOST_NAMES_SHOWN]))
    if len(missing) > _MOST_NAMES_SHOWN:
        shown += ", …"
    blank = target.strata(codes) == UNLABELED
    if name_embeddings is not None and blank.sum() >= len(missing):
        log.info(
            f"{len(missing):,} classes have no label, and are learnt from their names: {shown}."
        )
        rows, seeds = names.seed_labels(name_embeddings, inputs, codes, target)
        return target, codes.index_put((rows,), seeds)
    if blank.all():
        raise InputError(
            "No row has a label. Names alone need texts, or photos and an encoder such as CLIP, "
            "and must be words. Label a few of each class; `wcp suggest` picks them."
        )
    log.warning(f"{len(missing):,} classes have no label yet, and are never predicted: {shown}.")
    target, codes = target.restricted_to(codes)
    target.require_learnable()
    return target, codes
