"""From examples and their labels to a pool: which rows are read, how, and what stands in."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wcp.common import InputError, log
from wcp.data.examples import take
from wcp.ensemble import HashOrder, Pool, make_pool
from wcp.ensemble.overlap import measure_overlap, near_duplicates
from wcp.ensemble.pool import shuffled
from wcp.learners import names, tagging
from wcp.learners.config import FitConfig
from wcp.modalities import Modality, NameEmbeddings, Request, fit_modality
from wcp.run.encoder_selection import select_encoder
from wcp.targets import UNLABELED, LearnerName, Target

_NAMED_AT_MOST = 8


@dataclass
class Labels:
    """By the user's rows."""

    target: Target
    codes: Tensor
    weights: Tensor

    @property
    def strata(self) -> Tensor:
        return self.target.strata(self.codes)

    def padded_to(self, rows: int) -> "Labels":
        more = rows - len(self.codes)
        blanks = self.codes.new_full((more, *self.codes.shape[1:]), self.target.blank)
        codes, weights = (
            torch.cat([self.codes, blanks]),
            torch.cat([self.weights, torch.ones(more)]),
        )
        return Labels(self.target, codes, weights)


@dataclass
class EncodedData:
    """The examples that a fit may learn from, at their places `rows` in the user's data."""

    modality: Modality
    inputs: Tensor
    rows: np.ndarray
    fingerprints: np.ndarray
    drawn: np.ndarray  # by the user's rows: whether wcp drew it at random to be labeled
    unlabeled: int  # of the user's rows that can be read
    covered: float = 1.0  # the share of the pool that the labels speak for
    left_out: int = 0

    def points(self, places: Tensor) -> Tensor:
        return self.modality.points(self.inputs[places])


def screened(request: Request, labels: Labels, config: FitConfig) -> EncodedData:
    """Unlabeled rows that are unlike the labeled ones are left out, even of the scaling."""
    examples, strata = request.examples, labels.strata
    blank = (strata == UNLABELED).numpy()
    request, modality = select_encoder(request, labels.codes, labels.target, config)
    hash_order = HashOrder(fingerprints := modality.fingerprints(examples))

    def read(modality: Modality, rows: np.ndarray) -> EncodedData:
        some = examples if len(rows) == len(examples) else take(examples, rows)
        inputs, readable = modality.encode(some, config.runtime.device)
        config.runtime.reseed(config.seed)  # whether an encoder had to run must not matter
        unlabeled = int(blank.sum() - np.delete(blank[rows], readable).sum())
        about = fingerprints[rows[readable]], hash_order.drawn(~blank), unlabeled
        return EncodedData(modality, inputs, rows[readable], *about)

    sampled = hash_order.draw(blank)[: modality.most_unlabeled]
    whole = read(modality, np.sort(np.r_[np.flatnonzero(~blank), sampled]))
    if len(lost := np.setdiff1d(strata[~blank], strata[whole.rows])):
        raise InputError(f"No image {labels.target.describe_stratum(lost[0])} can be read.")
    outliers, covered = measure_overlap(whole.points, *shuffled(strata[whole.rows]))
    if not len(outliers):
        return replace(whole, covered=covered)
    rows = np.delete(whole.rows, outliers.numpy())
    config.runtime.reseed(config.seed)
    part = read(fit_modality(replace(request, examples=take(examples, rows))), rows)
    return replace(part, unlabeled=whole.unlabeled, covered=covered, left_out=len(outliers))


def pooled(
    material: EncodedData, labels: Labels, config: FitConfig
) -> tuple[Pool, Tensor, NameEmbeddings | None]:
    """The pool; the part of the weights that whole strata share, as a bias; and any names."""
    target, rows, words = labels.target, material.rows, labels.target.descriptions
    named = material.modality.naming(words, config.runtime.device) if words else None
    config.runtime.reseed(config.seed)
    given = labels.strata[rows] != UNLABELED
    target, codes = _completed(target, labels.codes[rows], material.inputs, named)
    if not (target.strata(codes) != UNLABELED).any():
        raise InputError("No row has a label. Label a few; `wcp suggest` picks them.")
    strata, groups = target.strata(codes), torch.arange(len(codes))
    (labeled, unlabeled), weights = shuffled(strata), labels.weights[rows].where(given, 1)
    groups[labeled] = labeled[near_duplicates(material.points, labeled, unlabeled)]
    # Left to the learners, a stratum's weight would pass for its share of the pool, and be undone.
    means = (strata[labeled].bincount(weights[labeled]) / strata[labeled].bincount()).float()
    marks = torch.from_numpy(material.drawn[rows]), (strata != UNLABELED) & ~given
    view, relative = material.modality.view(config.flip), weights / means[strata]
    pool = make_pool(material.inputs, view, codes, target, groups, relative, *marks)
    log.info(f"{int(given.sum()):,} labeled rows {target}, and {material.unlabeled:,} unlabeled.")
    return pool, means.log() - means.log().mean(), named


def _completed(
    target: Target, codes: Tensor, inputs: Tensor, named: NameEmbeddings | None
) -> tuple[Target, Tensor]:
    """A listed class with no label is learnt from its name if it can be, and else left out."""
    blank = target.strata(codes) == UNLABELED
    missing = target.outputs_without_labels(codes)
    if not missing:
        return target, codes
    if LearnerName.NAMES not in target.ensemble.learners:
        if named is not None and LearnerName.TAGGING in target.ensemble.learners:
            rows, guessed = tagging.seed_labels(named, inputs)
            codes = codes.index_put((rows,), guessed)
        return target, codes
    shown = ", ".join(map(repr, missing[:_NAMED_AT_MOST])) + ", …" * (len(missing) > _NAMED_AT_MOST)
    if named is not None and blank.sum() >= len(missing):
        log.info(
            f"{len(missing):,} classes have no label, and are learnt from their names: {shown}."
        )
        rows, guessed = names.seed_labels(named, inputs, codes, target)
        return target, codes.index_put((rows,), guessed)
    if blank.all():
        raise InputError(
            "No row has a label. Names alone need texts, or photos and an encoder such as CLIP, "
            "and must be words. Label a few of each class; `wcp suggest` picks them."
        )
    log.warning(f"{len(missing):,} classes have no label yet, and are never predicted: {shown}.")
    target, codes = target.restricted_to(codes)
    target.require_learnable()
    return target, codes
