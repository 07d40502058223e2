"""Which learners a pool gets."""

from dataclasses import replace

import torch
from torch import nn

from wcp.common import InputError
from wcp.fitting import NETWORK, Learner, Lineup, Pool
from wcp.learners import LEARNERS
from wcp.learners.committee import CommitteeLearner
from wcp.learners.forest import ForestLearner
from wcp.learners.graph import GraphLearner, node_limit
from wcp.learners.job import RIVAL_STAGE, Job
from wcp.learners.kernel import KernelLearner
from wcp.learners.linear import LinearLearner
from wcp.learners.network import NetworkLearner, with_fitted_head
from wcp.methods import Task, make_method
from wcp.modalities import Modality, defaults
from wcp.networks import Projection, build_network
from wcp.training.batches import apply

# Unlabeled rows from which the mix is estimated: fewer where each is a pass through a network.
_SURVEYED, _SURVEYED_BY_NETWORK = 5000, 1000
# A network's labels-only rival: its part of a time budget, and its share of the network's steps.
_RIVAL_TIME, _RIVAL_STEPS = 0.07, 0.3


def lineup_for(pool: Pool, modality: Modality, job: Job) -> Lineup:
    design = {"kind": "own"} if job.model is not None else modality.network(job.sized_for_gpu)
    lineup = _single(pool, modality, job, design) if design else _committee(pool, modality, job)
    for learner in job.learners:
        if learner.name in (NETWORK, *lineup.scouts, *(known.name for known in LEARNERS)):
            raise InputError(f"There already is a learner called {learner.name!r}.")
        lineup.scouts[learner.name] = learner
    lineup.surveyed = 0 if job.method == "supervised" else min(lineup.surveyed, len(pool.unlabeled))
    if not job.safeguard and not lineup.surveyed:
        lineup.scouts = {}  # they would be neither blended nor asked about the pool
    return lineup


def _committee(pool: Pool, modality: Modality, job: Job) -> Lineup:
    recipe = job.recipe(defaults.scaled(defaults.VECTORS, len(pool.inputs)))
    steps, labels = recipe.schedule.steps, len(pool.labeled)
    trees, rows = defaults.trees_for(steps), defaults.surveyed_rows_for(steps)
    projection = Projection.fit(pool.inputs, rows)
    points = apply(projection, pool.inputs, pool.view, torch.device("cpu"))

    rivals = LinearLearner(), KernelLearner(projection), ForestLearner(trees)
    scouts: dict[str, Learner] = {learner.name: learner for learner in rivals}
    if 0 < (plain := modality.plain_width) < pool.inputs.shape[1]:
        # A text column that says nothing would drown the others in hundreds of features.
        scouts["plain_linear"] = LinearLearner(plain)
        scouts["plain_forest"] = ForestLearner(trees, plain)
    nodes = min(node_limit(len(pool.mix)), rows)
    # With more labels than that, the network needs no first guesses.
    if 2 * labels <= nodes and len(pool.unlabeled) and job.method != "supervised":
        rows = nodes - labels
        scouts["graph"] = GraphLearner(points, rows)
    return Lineup(CommitteeLearner(job, recipe, projection, points), scouts, min(_SURVEYED, rows))


def _single(pool: Pool, modality: Modality, job: Job, design: dict) -> Lineup:
    device, shape = job.runtime.device, pool.view(pool.inputs[:1], "plain").shape[1:]
    design |= {"shape": shape, "classes": len(pool.target.names)}
    recipe = job.recipe(modality.recipe(len(pool.inputs), job.sized_for_gpu))
    # Bad settings should fail now, not after the labels-only model has trained.
    make_method(recipe.method, Task(nn.Identity(), 0, pool.mix), recipe.method_settings)
    tuned = design["kind"] == "finetuned"
    start = with_fitted_head(design, pool, device) if tuned else build_network(design, job.model)

    network = NetworkLearner(job, recipe, design, start)
    scouts: dict[str, Learner] = {}
    if recipe.method != "supervised":
        steps = max(1, round(_RIVAL_STEPS * recipe.schedule.steps))
        rival = replace(network, recipe=recipe.using("supervised").lasting(steps))
        scouts["labels_only"] = replace(rival, stage=RIVAL_STAGE, time_share=_RIVAL_TIME)
    return Lineup(network, scouts, _SURVEYED_BY_NETWORK, folds=1, device=device)
