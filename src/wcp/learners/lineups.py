"""Which learners a pool gets."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from wcp.common import InputError
from wcp.fitting import NETWORK, TWIN, Learner, Lineup, Pool
from wcp.learners import LEARNERS
from wcp.learners.boosting import BoostingLearner
from wcp.learners.committee import CommitteeLearner
from wcp.learners.forest import ForestLearner, MeanForestLearner, affordable_trees
from wcp.learners.graph import GraphLearner, node_limit
from wcp.learners.job import RIVAL_STAGE, Job
from wcp.learners.kernel import KernelLearner
from wcp.learners.linear import LinearLearner, SpellingLearner
from wcp.learners.metric import Metric
from wcp.learners.names import NamesLearner, names_fit
from wcp.learners.network import NetworkLearner, outputs_for
from wcp.learners.process import ProcessLearner
from wcp.learners.space import Space
from wcp.learners.tagging import TaggingLearner
from wcp.methods import Task, make_method
from wcp.modalities import Modality, Named, defaults
from wcp.networks import Projection, build_network
from wcp.networks.projection import NARROW, WIDEST
from wcp.training.recipe import Recipe

# Unlabeled rows on which the mix and the error are estimated: fewer where each is a pass through
# a network, or has a score for hundreds of classes.
_SURVEYED, SURVEYED_BY_NETWORK, _SURVEYED_SCORES = 2000, 1000, 400_000
_TWIN_TIME = 0.07  # the labels-only network's part of a time budget
_EXPECTED = {"process": 8.0, "boosting": 4.0, "tagging": 12.0}  # beside 1, for numbers and tags
_SPELLING_IN_SPACE = 0.4  # beside the encoder's vector
_BESIDE_TREES = 0.3  # the network's expected share of the blend, where it is one voice among many


def lineup_for(pool: Pool, modality: Modality, job: Job, named: Named | None = None) -> Lineup:
    design = modality.network(job.sized_for_gpu, job.seconds)
    if job.model is not None:
        design = {"kind": "own"}
    lineup = _single(pool, modality, job, design) if design else _many(pool, modality, job, named)
    for learner in job.learners:
        if learner.name in (NETWORK, *lineup.scouts, *(known.name for known in LEARNERS)):
            raise InputError(f"There already is a learner called {learner.name!r}.")
        lineup.scouts[learner.name] = learner
    lineup.surveyed = min(lineup.surveyed, _SURVEYED_SCORES // len(pool.target.names))
    lineup.adapts = job.method != "supervised"
    if not job.safeguard and not len(pool.unlabeled):
        lineup.scouts = {}  # they would be neither blended nor asked about the pool
    return lineup


def _many(pool: Pool, modality: Modality, job: Job, named: Named | None) -> Lineup:
    """For vectors."""
    outputs, labels, has_classes = len(pool.target.names), len(pool.labeled), _has_classes(pool)
    plain, dense = modality.plain_width, pool.inputs.shape[1] - modality.spelled_width
    # With few columns, the trees can tell from a few labels which of them matter.
    narrow = plain == dense <= WIDEST and modality.quantities < NARROW
    default, hidden = defaults.committee(len(pool.inputs), narrow, outputs)
    recipe = job.recipe(default, pool.target)
    steps = recipe.schedule.steps
    trees, rows = affordable_trees(defaults.trees_for(steps), outputs), defaults.rows_for(steps)

    scouts: dict[str, Learner] = {"linear": LinearLearner(dense)}
    if 0 < plain < dense:
        # A text column that says nothing would drown the others in hundreds of features.
        scouts["plain_linear"] = LinearLearner(plain)
    space = None
    if plain and trees:
        forest = (ForestLearner if has_classes else MeanForestLearner)(trees, plain)
        metric = Metric(pool, forest, rows)
        scouts |= {"forest": forest, "boosting": BoostingLearner(trees, plain)}
        scouts["process"] = ProcessLearner(metric, steps)
        space = Space.learnt(pool, metric) if narrow else None
    if space is None:
        scales = torch.where(torch.arange(pool.inputs.shape[1]) < dense, 1, _SPELLING_IN_SPACE)
        space = Space.of(pool, Projection.fit(pool.inputs, rows, scales))
        scouts["kernel"] = KernelLearner(space.projection)
    if pool.target.divergence == "bernoulli":
        scouts["tagging"] = TaggingLearner(named)
    elif modality.spelled_width:
        scouts["spelling"] = SpellingLearner(dense)

    network = CommitteeLearner(job, recipe, space, hidden)
    # It is only there to tell whether the pool helped, which one that is this small cannot have.
    if job.safeguard and recipe.method != "supervised" and len(pool.unlabeled) >= labels:
        scouts[TWIN] = _twin(network)
    nodes = min(node_limit(outputs, 1 if space.stretch is None else len(pool.folds)), rows)
    # With more labels than that, the network needs no first guesses.
    if has_classes and 2 * labels <= nodes and len(pool.unlabeled) and job.method != "supervised":
        rows = nodes - labels
        some = torch.cat([pool.labeled, pool.unlabeled[:_SURVEYED]])
        if named is not None and names_fit(named, pool.inputs[some], pool.labels[some]):
            scouts["names"] = NamesLearner(named, space, rows)
        scouts["graph"] = GraphLearner(space, rows)
    lineup = Lineup(
        network, scouts, min(_SURVEYED, rows), expected={} if has_classes else _EXPECTED
    )
    return lineup if has_classes and space.stretch is None else replace(lineup, share=_BESIDE_TREES)


def _has_classes(pool: Pool) -> bool:
    return pool.target.divergence == "kl"


def _single(pool: Pool, modality: Modality, job: Job, design: dict) -> Lineup:
    design, recipe = plan(pool, modality, job, design)
    network = NetworkLearner(job, recipe, design, build_network(design, job.model))
    scouts: dict[str, Learner] = {} if recipe.method == "supervised" else {TWIN: _twin(network)}
    return Lineup(network, scouts, SURVEYED_BY_NETWORK, folds=1, device=job.runtime.device)


def plan(pool: Pool, modality: Modality, job: Job, design: dict) -> tuple[dict[str, Any], Recipe]:
    """The whole design of one costly network, and how to train it."""
    shape, target = pool.view(pool.inputs[:1], "plain").shape[1:], pool.target
    design = design | {"shape": shape, "mirrors": job.flip, **outputs_for(target)}
    default = modality.recipe(len(pool.inputs), job.sized_for_gpu, own_model=job.model is not None)
    recipe = job.recipe(default, target)
    # Bad settings should fail now, not after the labels-only model has trained.
    task = Task(nn.Identity(), 0, pool.given_mix, target.divergence)
    make_method(recipe.method, task, recipe.method_settings)
    return design, recipe


def _twin(network: CommitteeLearner | NetworkLearner) -> Learner:
    """The same network, trained as long on the labels alone."""
    recipe = network.recipe.using("supervised")
    return replace(network, recipe=recipe, stage=RIVAL_STAGE, time_share=_TWIN_TIME)
