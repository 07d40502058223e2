"""From examples and their labels to a run."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.common import InputError, log
from wcp.fitting import NETWORK, TWIN, Blend, Fit, HeldOut, Lottery, Pool, blended, make_pool
from wcp.fitting.estimate import gather_evidence
from wcp.fitting.novelty import MOST_NODES, Novelty
from wcp.fitting.pool import shuffled
from wcp.fitting.resemblance import resemblance, twins
from wcp.io.examples import Examples, take
from wcp.learners.job import Job
from wcp.learners.lineups import lineup_for
from wcp.modalities import Modality
from wcp.networks import Network, Projection, copy_on
from wcp.run.model import Checked, Run
from wcp.targets import UNLABELED, Target
from wcp.training.checkpoints import Checkpoints

_NOVELTY_LABELS, _COSTLY_NODES = 2000, 1000  # the latter where each is a pass through a network


@dataclass
class Labels:
    """By the user's rows."""

    target: Target
    codes: Tensor
    weights: Tensor

    def padded_to(self, rows: int) -> "Labels":
        more = (0, rows - len(self.codes))
        return Labels(
            self.target, F.pad(self.codes, more, value=UNLABELED), F.pad(self.weights, more)
        )


@dataclass
class Material:
    """The examples that a fit may learn from, at their places `rows` in the user's data."""

    modality: Modality
    inputs: Tensor
    rows: np.ndarray
    fingerprints: np.ndarray
    covered: float = 1.0  # the share of the pool that the labels speak for
    left_out: int = 0

    def points(self, places: Tensor) -> Tensor:
        return self.modality.points(self.inputs[places])


def screened(
    examples: Examples, labels: Labels, fit_modality: Callable[[Examples], Modality], job: Job
) -> Material:
    """Unlabeled rows that are unlike the labeled ones are left out, even of the scaling."""
    strata = labels.target.strata(labels.codes)

    def read(some: Examples) -> Material:
        job.runtime.reseed(job.seed)
        modality = fit_modality(some)
        inputs, rows = modality.encode(some, job.runtime.device)
        job.runtime.reseed(job.seed)  # whether an encoder had to run must not matter
        return Material(modality, inputs, rows, modality.fingerprints(some)[rows])

    whole = read(examples)
    if len(lost := np.setdiff1d(strata[strata != UNLABELED], strata[whole.rows])):
        raise InputError(f"No image of the class {labels.target.names[lost[0]]!r} can be read.")
    strangers, covered = resemblance(whole.points, *shuffled(strata[whole.rows]))
    if not len(strangers):
        return replace(whole, covered=covered)
    rows = np.delete(whole.rows, strangers.numpy())
    part = read(take(examples, rows))
    return replace(part, rows=rows[part.rows], covered=covered, left_out=len(strangers))


def pooled(material: Material, labels: Labels, flip: bool, job: Job) -> tuple[Pool, Tensor]:
    """The pool; and the part of the weights that whole strata share, as a bias for the scores."""
    job.runtime.reseed(job.seed)
    target, codes, weights = (
        labels.target,
        labels.codes[material.rows],
        labels.weights[material.rows],
    )
    strata, groups = target.strata(codes), torch.arange(len(codes))
    labeled, unlabeled = shuffled(strata)
    groups[labeled] = labeled[twins(material.points, labeled, unlabeled)]
    drawn = torch.from_numpy(Lottery(material.fingerprints).drawn((strata != UNLABELED).numpy()))
    # Left to the learners, a stratum's weight would pass for its share of the pool, and be undone.
    means = (strata[labeled].bincount(weights[labeled]) / strata[labeled].bincount()).float()
    view, relative = material.modality.view(flip), weights / means[strata]
    pool = make_pool(material.inputs, view, codes, target, groups, relative, drawn)
    counts = f"{len(labeled):,} labeled rows in {len(target.names)} classes"
    log.info(f"{counts}, and {len(unlabeled) + material.left_out:,} unlabeled.")
    return pool, means.log()


def resumable(job: Job, pool: Pool, folder: Path, every: float, choices: Mapping[str, Any]) -> Job:
    digests = {"data": _digest(pool.inputs), "labels": _digest(pool.labels)}
    if (pool.weights[pool.labeled] != 1).any():
        digests["sample_weight"] = _digest(pool.weights)
    checkpoints = Checkpoints(folder, {**choices, "random_state": job.seed, **digests}, every)
    return replace(job, checkpoints=checkpoints, folds=_digest(pool.hidden))


def make_run(material: Material, pool: Pool, costs: Tensor, job: Job) -> Run:
    lineup = lineup_for(pool, material.modality, job)
    fits, held_out = lineup.fit(pool)
    learnt, held_out = held_out.shift, replace(held_out, shift=held_out.shift + costs)
    rivals = [name for name, fit in fits.items() if fit.model is not None and name != NETWORK]
    if not job.safeguard:
        rivals = []
    elif len(rivals) > 1 and TWIN in rivals:
        rivals.remove(TWIN)  # beside others it adds nothing but time
    weights, share, scores = blended(held_out, NETWORK, rivals)
    experts: dict[str, Any] = {name: fits[name].model for name in weights}
    bias = held_out.shift - weights[NETWORK] * learnt  # the network has learnt its part
    blend = Blend(experts, pool.target, weights=torch.tensor(list(weights.values())), bias=bias)

    used = lineup.adapts and job.method != "adversarial" and len(pool.unlabeled) > 0
    compared = used and job.safeguard and _has_equal_twin(fits, pool)
    evidence = gather_evidence(held_out, scores, rivals if compared else None, material.covered)
    evidence = replace(evidence, network_share=share, used_unlabeled=used)
    evidence = replace(evidence, left_out=material.left_out)
    return Run(
        material.modality,
        pool.target,
        blend.eval(),
        {name: fits[name].design for name in experts},
        evidence,
        fits[NETWORK].history,
        len(pool.unlabeled) + material.left_out,
        _checked(held_out, scores.held, torch.from_numpy(material.rows)),
        _novelty(experts[NETWORK], pool, lineup.device),
        torch.from_numpy(Lottery(material.fingerprints[pool.labeled.numpy()]).tickets),
    )


def _checked(held_out: HeldOut, scores: Tensor, rows: Tensor) -> Checked:
    pool, labels = held_out.pool, held_out.labels
    answers, slips = pool.target.answers(scores + held_out.shift), pool.target.slips(scores, labels)
    return Checked(rows[pool.hidden], labels, answers, held_out.importance(pool.mix.shift), slips)


def _has_equal_twin(fits: Mapping[str, Fit], pool: Pool) -> bool:
    """With few unlabeled rows, what the method gains it gains on the labeled ones."""
    steps = {name: fit.history[-1]["step"] for name, fit in fits.items() if fit.history}
    return steps.get(TWIN, 0) >= steps[NETWORK] and len(pool.unlabeled) >= len(pool.labeled)


def _novelty(network: Network, pool: Pool, device: torch.device) -> Novelty:
    projected = isinstance(network.prepare, Projection)
    labeled = pool.some(pool.labeled, _NOVELTY_LABELS if projected else _COSTLY_NODES // 2)
    others = max(0, (MOST_NODES if projected else _COSTLY_NODES) - len(labeled))
    rows, strata = torch.cat([labeled, pool.unlabeled[:others]]), pool.target.strata(pool.labels)
    features = pool.scores(copy_on(device, network).features, rows, device)
    projection = network.prepare if isinstance(network.prepare, Projection) else None
    return Novelty.fit(features, strata[labeled], projection or Projection.fit(features))


def _digest(tensor: Tensor) -> str:
    return hashlib.sha256(tensor.contiguous().numpy().data).hexdigest()
