"""Which learners a pool gets."""

from dataclasses import replace

import torch
from torch import nn

from wcp.common import InputError
from wcp.fitting import NETWORK, TWIN, Learner, Lineup, Pool
from wcp.learners import LEARNERS
from wcp.learners.committee import CommitteeLearner
from wcp.learners.forest import ForestLearner, affordable_trees
from wcp.learners.graph import GraphLearner, node_limit
from wcp.learners.job import RIVAL_STAGE, Job
from wcp.learners.kernel import KernelLearner
from wcp.learners.linear import LinearLearner
from wcp.learners.network import NetworkLearner, with_fitted_head
from wcp.methods import Task, make_method
from wcp.modalities import Modality, defaults
from wcp.networks import Projection, build_network
from wcp.training.batches import apply

# Unlabeled rows on which the mix and the error are estimated: fewer where each is a pass through
# a network, or has a score for hundreds of classes.
_SURVEYED, _SURVEYED_BY_NETWORK, _SURVEYED_SCORES = 2000, 1000, 400_000
_TWIN_TIME = 0.07  # the labels-only network's part of a time budget


def lineup_for(pool: Pool, modality: Modality, job: Job) -> Lineup:
    design = {"kind": "own"} if job.model is not None else modality.network(job.sized_for_gpu)
    lineup = _single(pool, modality, job, design) if design else _committee(pool, modality, job)
    for learner in job.learners:
        if learner.name in (NETWORK, *lineup.scouts, *(known.name for known in LEARNERS)):
            raise InputError(f"There already is a learner called {learner.name!r}.")
        lineup.scouts[learner.name] = learner
    lineup.surveyed = min(lineup.surveyed, _SURVEYED_SCORES // len(pool.given_mix))
    lineup.adapts = job.method != "supervised"
    if not job.safeguard and not len(pool.unlabeled):
        lineup.scouts = {}  # they would be neither blended nor asked about the pool
    return lineup


def _committee(pool: Pool, modality: Modality, job: Job) -> Lineup:
    recipe = job.recipe(defaults.scaled(defaults.VECTORS, len(pool.inputs)))
    steps, labels = recipe.schedule.steps, len(pool.labeled)
    trees = affordable_trees(defaults.trees_for(steps), len(pool.given_mix))
    rows = defaults.surveyed_rows_for(steps)
    projection = Projection.fit(pool.inputs, rows)
    points = apply(projection, pool.inputs, pool.view, torch.device("cpu"))

    rivals = LinearLearner(), KernelLearner(projection), ForestLearner(trees)
    scouts: dict[str, Learner] = {learner.name: learner for learner in rivals}
    if 0 < (plain := modality.plain_width) < pool.inputs.shape[1]:
        # A text column that says nothing would drown the others in hundreds of features.
        scouts["plain_linear"] = LinearLearner(plain)
        scouts["plain_forest"] = ForestLearner(trees, plain)
    scouts = {name: learner for name, learner in scouts.items() if trees or "forest" not in name}
    network = CommitteeLearner(job, recipe, projection, points)
    # It is only there to tell whether the pool helped, which one that is this small cannot have.
    if job.safeguard and recipe.method != "supervised" and len(pool.unlabeled) >= labels:
        scouts[TWIN] = _twin(network)
    nodes = min(node_limit(len(pool.given_mix)), rows)
    # With more labels than that, the network needs no first guesses.
    if 2 * labels <= nodes and len(pool.unlabeled) and job.method != "supervised":
        rows = nodes - labels
        scouts["graph"] = GraphLearner(points, rows)
    return Lineup(network, scouts, min(_SURVEYED, rows))


def _single(pool: Pool, modality: Modality, job: Job, design: dict) -> Lineup:
    device, shape = job.runtime.device, pool.view(pool.inputs[:1], "plain").shape[1:]
    design |= {"shape": shape, "classes": len(pool.target.names)}
    recipe = job.recipe(modality.recipe(len(pool.inputs), job.sized_for_gpu))
    # Bad settings should fail now, not after the labels-only model has trained.
    make_method(recipe.method, Task(nn.Identity(), 0, pool.given_mix), recipe.method_settings)
    tuned = design["kind"] == "finetuned"
    start = with_fitted_head(design, pool, device) if tuned else build_network(design, job.model)

    network = NetworkLearner(job, recipe, design, start)
    scouts: dict[str, Learner] = {} if recipe.method == "supervised" else {TWIN: _twin(network)}
    return Lineup(network, scouts, _SURVEYED_BY_NETWORK, folds=1, device=device)


def _twin(network: CommitteeLearner | NetworkLearner) -> Learner:
    """The same network, trained as long on the labels alone."""
    recipe = network.recipe.using("supervised")
    return replace(network, recipe=recipe, stage=RIVAL_STAGE, time_share=_TWIN_TIME)
