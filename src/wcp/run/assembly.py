"""From the chosen candidate to a run: its blend, its evidence and its measure of novelty."""

from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from wcp.ensemble import NETWORK, SUPERVISED_BASELINE, Blend, HashOrder, HeldOut, Pool
from wcp.ensemble.assessment import gather_evidence
from wcp.geometry import Projection
from wcp.learners.config import FitConfig
from wcp.modalities import Modality
from wcp.nn import Network, copy_on
from wcp.run.candidate import Candidate
from wcp.run.encoded_data import EncodedData
from wcp.run.model import HeldOutLabels, Run
from wcp.targets import Target
from wcp.uncertainty import Evidence
from wcp.uncertainty.novelty import MOST_NODES, Novelty

# So many of the nodes that novelty is measured from may be labeled rows.
_MOST_LABELED_NODES = 2000
# Where each node is a pass through a costly network, there are so many, half of them labeled.
_MOST_COSTLY_NODES = 1000
_METHODS_WITHOUT_UNLABELED_ROWS = ("supervised", "adversarial")


def assemble_run(
    candidate: Candidate, data: EncodedData, class_weight_bias: Tensor, config: FitConfig
) -> Run:
    """Keep what predicts and what the held-out labels show, and drop the pool."""
    pool = candidate.held_out.pool
    logit_adjustment = candidate.held_out.logit_adjustment + class_weight_bias
    held_out = replace(candidate.held_out, logit_adjustment=logit_adjustment)
    held_out_labels = _held_out_labels(held_out, candidate.blending.scores.out_of_fold, data)
    target = pool.target.calibrated(held_out_labels.predictions, held_out_labels.labels)
    blend = _blend(candidate, target, logit_adjustment)
    network = cast(Network, blend.experts[NETWORK])
    annotated = pool.labeled[~pool.is_pseudo_labeled[pool.labeled]].numpy()
    return Run(
        modality=candidate.modality,
        target=target,
        blend=blend,
        designs={name: candidate.fits[name].design for name in blend.experts},
        evidence=_evidence(candidate, held_out, data, config),
        history=candidate.fits[NETWORK].history,
        unlabeled_rows=data.unlabeled,
        held_out=held_out_labels,
        novelty=_novelty(network, candidate.modality, pool, config.runtime.device),
        row_hashes=torch.from_numpy(HashOrder(data.fingerprints[annotated]).row_hashes),
    )


def _held_out_labels(held_out: HeldOut, out_of_fold: Tensor, data: EncodedData) -> HeldOutLabels:
    pool = held_out.pool
    labels = held_out.labels
    label_error_probability = torch.empty(0)
    if len(labels):
        label_error_probability = pool.target.label_error_probability(out_of_fold, labels)
    return HeldOutLabels(
        rows=torch.from_numpy(data.rows)[pool.validation],
        labels=labels,
        predictions=pool.target.predictions(out_of_fold + held_out.logit_adjustment),
        weights=held_out.importance_weights(pool.prior.logit_adjustment),
        label_error_probability=label_error_probability,
    )


def _blend(candidate: Candidate, target: Target, logit_adjustment: Tensor) -> Blend:
    weights = candidate.blending.weights
    experts = {name: cast(nn.Module, candidate.fits[name].model) for name in weights}
    # The network has learnt its own part of the adjustment.
    bias = logit_adjustment - weights[NETWORK] * candidate.held_out.logit_adjustment
    return Blend(experts, target, weights=torch.tensor(list(weights.values())), bias=bias).eval()


def _evidence(
    candidate: Candidate, held_out: HeldOut, data: EncodedData, config: FitConfig
) -> Evidence:
    has_unlabeled = len(held_out.pool.unlabeled) > 0
    used_unlabeled = has_unlabeled and config.method not in _METHODS_WITHOUT_UNLABELED_ROWS
    is_comparable = used_unlabeled and config.safeguard and _has_fair_baseline(candidate)
    evidence = gather_evidence(
        held_out,
        candidate.blending.scores,
        base_names=candidate.base_names if is_comparable else None,
        covered=data.covered,
    )
    return replace(
        evidence,
        network_share=candidate.blending.network_share,
        used_unlabeled=used_unlabeled,
        left_out=data.left_out,
    )


def _has_fair_baseline(candidate: Candidate) -> bool:
    """Tell whether a gain over the supervised baseline can be put down to the unlabeled rows."""
    pool = candidate.held_out.pool
    # With few unlabeled rows, what the method gains it gains on the labeled ones.
    if len(pool.unlabeled) < len(pool.labeled):
        return False
    steps = {name: fit.history[-1]["step"] for name, fit in candidate.fits.items() if fit.history}
    return steps.get(SUPERVISED_BASELINE, 0) >= steps[NETWORK]


def _novelty(network: Network, modality: Modality, pool: Pool, device: torch.device) -> Novelty:
    if isinstance(network.prepare, Projection):  # A committee's rows are features already.
        labeled = pool.subsample(pool.labeled, _MOST_LABELED_NODES)
        nodes = _filled_with_unlabeled(labeled, pool, MOST_NODES)
        features = modality.points(pool.inputs[nodes])
    else:
        labeled = pool.subsample(pool.labeled, _MOST_COSTLY_NODES // 2)
        nodes = _filled_with_unlabeled(labeled, pool, _MOST_COSTLY_NODES)
        features = pool.scores(copy_on(device, network).features, nodes, device)
    # The learnt metric plays down what does not part the known classes, but might part a new one.
    # So novelty gets a projection of its own.
    strata = pool.target.strata(pool.labels[labeled])
    return Novelty.fit(features, strata, Projection.fit(features))


def _filled_with_unlabeled(labeled: Tensor, pool: Pool, size: int) -> Tensor:
    return torch.cat([labeled, pool.unlabeled[: max(0, size - len(labeled))]])
