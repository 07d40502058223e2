"""The fit for tables and embeddings.

Each member of a committee is blind to one fold of the labels. Together they predict better than
one network would, and every label gets a prediction from a network that never saw it.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from wcp.common.progress import advance
from wcp.fitting.blend import Expert, Outcome, conclude, pool_evenly
from wcp.fitting.folds import NEVER_HELD_OUT, assign_folds
from wcp.learners.forest import Forest, Kernel, Linear
from wcp.learners.graph import node_limit, spread_labels
from wcp.learners.job import Job
from wcp.modalities import defaults
from wcp.modalities.augment import noisy_rows
from wcp.networks.architectures import build_network
from wcp.networks.committee import Committee
from wcp.networks.expert import Network, Vote, as_scores
from wcp.networks.projection import Projection
from wcp.targets.class_mix import balanced, estimate_class_mix, label_mix
from wcp.training.batches import Hints, TrainingSet

_MOST_CLASSIC_LABELS = 5000
_MIX_SAMPLE = 5000


class _Folds:
    """The labeled rows, as each member sees them."""

    def __init__(self, codes: Tensor) -> None:
        self.codes = codes
        self.labeled = (codes >= 0).nonzero()[:, 0]
        folds = assign_folds(codes[self.labeled], defaults.MEMBERS)
        self.seen = [self.labeled[folds != member] for member in range(defaults.MEMBERS)]
        chosen = (folds != NEVER_HELD_OUT).nonzero()[:, 0]
        chosen = chosen[torch.randperm(len(chosen))[:_MOST_CLASSIC_LABELS]].sort().values
        self.held_out, self.blind_member = self.labeled[chosen], folds[chosen]

    def blind(self, scores: Tensor) -> Tensor:
        """From every member's `scores` for the held-out rows, those of the one blind to each."""
        return scores[self.blind_member, torch.arange(len(self.held_out))]


def fit_committee(
    features: Tensor, codes: Tensor, classes: int, job: Job, plain_width: int
) -> Outcome:
    recipe = job.recipe(defaults.VECTORS.lasting(defaults.steps_for(defaults.VECTORS, len(codes))))
    folds = _Folds(codes)
    surveyed = defaults.surveyed_rows_for(recipe.schedule.steps)
    projection = Projection.fit(features, surveyed)
    points = torch.empty(len(features), projection.matrix.shape[1])
    for target, part in zip(points.split(8192), features.split(8192), strict=True):
        target.copy_(projection(part))
    trees = defaults.trees_for(recipe.schedule.steps)
    rivals = _labels_only(features, folds, projection, plain_width, trees)

    given_mix = class_mix = label_mix(codes[folds.labeled], classes)
    hints = None
    if len(folds.labeled) < len(codes) and recipe.method != "supervised":
        class_mix, hints = _survey_pool(features, points, folds, rivals, given_mix, surveyed)

    design = {
        "kind": "committee",
        "shape": [points.shape[1]],
        "classes": classes,
        "members": defaults.MEMBERS,
        "hidden": list(defaults.HIDDEN),
    }
    data = TrainingSet(points, codes, folds.seen, class_mix, noisy_rows, hints)
    trainer = job.trainer("training", build_network(design), data, recipe)
    trainer.run("training", job.checkpoints)
    job.keep("training", trainer)
    committee = trainer.result().cpu()
    assert isinstance(committee, Committee)
    with torch.no_grad():
        blind = as_scores(folds.blind(committee.votes(points[folds.held_out])).exp())
    network = Expert(Network(Vote(committee), projection), blind)
    held_out = folds.held_out, codes[folds.held_out]
    compared = rivals if job.safeguard else {}
    return conclude(network, compared, *held_out, given_mix, class_mix, design, trainer.history)


def _labels_only(
    features: Tensor, folds: _Folds, projection: Projection, plain_width: int, trees: int
) -> dict[str, Expert]:
    fits: dict[str, Callable[[Tensor, Tensor], nn.Module]] = {
        "linear": Linear.fit,
        "kernel": lambda rows, codes: Kernel.fit(rows, codes, projection),
        "forest": lambda rows, codes: Forest.fit(rows, codes, trees),
    }
    if 0 < plain_width < features.shape[1]:
        # A text column that says nothing would drown the others in hundreds of features.
        fits["plain_linear"] = lambda rows, codes: Linear.fit(rows[:, :plain_width], codes)
        fits["plain_forest"] = lambda rows, codes: Forest.fit(rows[:, :plain_width], codes, trees)

    def fitted(name: str, rows: Tensor) -> nn.Module:
        if len(rows) > _MOST_CLASSIC_LABELS:
            rows = rows[torch.randperm(len(rows))]
            codes = folds.codes[rows]
            one_of_each = torch.stack([(codes == code).byte().argmax() for code in codes.unique()])
            rows = torch.cat([rows[:_MOST_CLASSIC_LABELS], rows[one_of_each]]).unique()
        return fits[name](features[rows], folds.codes[rows])

    experts = {}
    for done, name in enumerate(fits):
        advance("labels-only models", done, len(fits))
        scores = torch.empty(len(folds.held_out), int(folds.codes.max()) + 1)
        for member in folds.blind_member.unique():
            own = folds.blind_member == member
            scores[own] = fitted(name, folds.seen[member])(features[folds.held_out[own]])
        experts[name] = Expert(fitted(name, folds.labeled), scores)
    return experts


def _survey_pool(
    features: Tensor,
    points: Tensor,
    folds: _Folds,
    rivals: Mapping[str, Expert],
    given_mix: Tensor,
    surveyed: int,
) -> tuple[Tensor, Hints | None]:
    """The pool's class mix, and the graph's guesses if labels are few enough to need them."""
    advance("neighbour graph", 0, 1)
    classes, labels = len(given_mix), len(folds.labeled)
    unlabeled = (folds.codes < 0).nonzero()[:, 0]
    unlabeled = unlabeled[torch.randperm(len(unlabeled))]
    sample = unlabeled[: min(_MIX_SAMPLE, surveyed)]
    on_sample = [rival.model(features[sample]) for rival in rivals.values()]
    on_held_out = [rival.held_out for rival in rivals.values()]

    graph, most_nodes = None, min(node_limit(classes), surveyed)
    if 2 * labels <= most_nodes:
        unlabeled = unlabeled[: most_nodes - labels]
        nodes = torch.cat([folds.labeled, unlabeled])
        seen = [torch.searchsorted(folds.labeled, rows) for rows in folds.seen]
        spread = spread_labels(points[nodes], folds.codes[nodes], seen, classes)
        graph = spread[:, labels:]
        held_out = torch.searchsorted(folds.labeled, folds.held_out)
        on_held_out.append(folds.blind(spread[:, held_out]) + given_mix.log())
        on_sample = [scores[: len(unlabeled)] for scores in on_sample]
        on_sample.append(graph[:, : len(sample)].mean(0) + given_mix.log())

    weights = pool_evenly(torch.stack(on_held_out, -1), folds.codes[folds.held_out])
    predictions = (torch.stack(on_sample, -1) @ weights).softmax(1)
    pool_mix = estimate_class_mix(predictions, folds.codes[folds.labeled])
    hints = None if graph is None else Hints(unlabeled, balanced(graph, pool_mix))
    return pool_mix.lerp(given_mix, labels / len(features)), hints
