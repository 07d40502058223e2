"""Which learners a pool gets."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from wcp.common import InputError
from wcp.ensemble import NETWORK, SUPERVISED_BASELINE, EnsembleSpec, Learner, Pool
from wcp.geometry import Projection
from wcp.geometry.projection import NARROW, WIDEST
from wcp.learners import LEARNERS
from wcp.learners.boosting import BoostingLearner
from wcp.learners.committee import CommitteeLearner
from wcp.learners.config import BASELINE_STAGE, FitConfig
from wcp.learners.forest import ForestLearner, MeanForestLearner, affordable_trees
from wcp.learners.gaussian_process import GaussianProcessLearner
from wcp.learners.graph import GraphLearner, node_limit
from wcp.learners.kernel_ridge import KernelRidgeLearner
from wcp.learners.linear import CharNgramLearner, LinearLearner
from wcp.learners.metric import Metric
from wcp.learners.names import NamesLearner, names_fit
from wcp.learners.network import NetworkLearner, outputs_for
from wcp.learners.space import Space
from wcp.learners.tagging import TaggingLearner
from wcp.methods import Task, make_method
from wcp.modalities import Modality, NameEmbeddings, defaults, width_of
from wcp.nn import build_network
from wcp.targets.ensemble_defaults import MODEST_NETWORK_SHARE, LearnerName
from wcp.training.recipe import Recipe

# Unlabeled rows on which the mix and the error are estimated: fewer where each is a pass through
# a network, or has a score for hundreds of classes.
_SURVEYED, NETWORK_SAMPLE_SIZE, _SURVEYED_SCORES = 2000, 1000, 400_000
_TWIN_TIME = 0.07  # the labels-only network's part of a time budget

_SPELLING_IN_SPACE = 0.4  # beside the encoder's vector


def choose_ensemble(
    pool: Pool, modality: Modality, config: FitConfig, named: NameEmbeddings | None = None
) -> EnsembleSpec:
    design = modality.network(config.sized_for_gpu, config.seconds)
    if config.model is not None:
        design = {"kind": "own"}
    spec = (
        _single(pool, modality, config, design) if design else _many(pool, modality, config, named)
    )
    for learner in config.learners:
        if learner.name in (NETWORK, *spec.base_learners, *(known.name for known in LEARNERS)):
            raise InputError(f"There already is a learner called {learner.name!r}.")
        spec.base_learners[learner.name] = learner
    spec.sample = min(spec.sample, _SURVEYED_SCORES // len(pool.target.names))
    spec.adapts = config.method != "supervised"
    if not config.safeguard and not len(pool.unlabeled):
        spec.base_learners = {}  # they would be neither blended nor asked about the pool
    return spec


def _many(
    pool: Pool, modality: Modality, config: FitConfig, named: NameEmbeddings | None
) -> EnsembleSpec:
    """For vectors."""
    outputs, labels = len(pool.target.names), len(pool.labeled)
    settings = pool.target.ensemble
    blocks = modality.blocks(pool.inputs.shape[1])
    plain, dense = blocks.plain.stop, blocks.dense.stop
    # With few columns, the trees can tell from a few labels which of them matter.
    narrow = plain == dense <= WIDEST and modality.quantities < NARROW
    default, hidden = defaults.committee(len(pool.inputs), narrow, outputs)
    recipe = config.recipe(default, pool.target)
    steps = recipe.schedule.steps
    trees, rows = affordable_trees(defaults.trees_for(steps), outputs), defaults.rows_for(steps)

    base_learners: dict[str, Learner] = {"linear": LinearLearner(dense)}
    if 0 < plain < dense:
        # A text column that says nothing would drown the others in hundreds of features.
        base_learners["plain_linear"] = LinearLearner(plain)
    space = None
    if plain and trees:
        forest = (ForestLearner if LearnerName.FOREST in settings.learners else MeanForestLearner)(
            trees, plain
        )
        metric = Metric(pool, forest, rows)
        base_learners |= {"forest": forest, "boosting": BoostingLearner(trees, plain)}
        base_learners["process"] = GaussianProcessLearner(metric, steps)
        space = Space.learnt(pool, metric) if narrow else None
    if space is None:
        scales = torch.where(torch.arange(pool.inputs.shape[1]) < dense, 1, _SPELLING_IN_SPACE)
        space = Space.of(pool, Projection.fit(pool.inputs, rows, scales))
        base_learners["kernel"] = KernelRidgeLearner(space.projection)
    if LearnerName.TAGGING in settings.learners:
        base_learners["tagging"] = TaggingLearner(named)
    if LearnerName.CHAR_NGRAMS in settings.learners and width_of(blocks.char_ngrams):
        base_learners["spelling"] = CharNgramLearner(dense)

    network = CommitteeLearner(config, recipe, space, hidden)
    # It is only there to tell whether the pool helped, which one that is this small cannot have.
    if config.safeguard and recipe.method != "supervised" and len(pool.unlabeled) >= labels:
        base_learners[SUPERVISED_BASELINE] = _twin(network)
    nodes = min(node_limit(outputs, 1 if space.stretch is None else len(pool.folds)), rows)
    # With more labels than that, the network needs no first guesses.
    if (
        LearnerName.GRAPH in settings.learners
        and 2 * labels <= nodes
        and len(pool.unlabeled)
        and config.method != "supervised"
    ):
        rows = nodes - labels
        some = torch.cat([pool.labeled, pool.unlabeled[:_SURVEYED]])
        if named is not None and names_fit(named, pool.inputs[some], pool.labels[some]):
            base_learners["names"] = NamesLearner(named, space, rows)
        base_learners["graph"] = GraphLearner(space, rows)
    share = settings.network_share if space.stretch is None else MODEST_NETWORK_SHARE
    return EnsembleSpec(
        network,
        base_learners,
        min(_SURVEYED, rows),
        share=share,
        expected=dict(settings.prior_weights),
    )


def _single(pool: Pool, modality: Modality, config: FitConfig, design: dict) -> EnsembleSpec:
    design, recipe = plan(pool, modality, config, design)
    network = NetworkLearner(config, recipe, design, build_network(design, config.model))
    base_learners: dict[str, Learner] = (
        {} if recipe.method == "supervised" else {SUPERVISED_BASELINE: _twin(network)}
    )
    return EnsembleSpec(
        network, base_learners, NETWORK_SAMPLE_SIZE, folds=1, device=config.runtime.device
    )


def plan(
    pool: Pool, modality: Modality, config: FitConfig, design: dict
) -> tuple[dict[str, Any], Recipe]:
    """The whole design of one costly network, and how to train it."""
    shape, target = pool.view(pool.inputs[:1], "plain").shape[1:], pool.target
    design = design | {"shape": shape, "mirrors": config.flip, **outputs_for(target)}
    default = modality.recipe(
        len(pool.inputs), config.sized_for_gpu, own_model=config.model is not None
    )
    recipe = config.recipe(default, target)
    # Bad settings should fail now, not after the labels-only model has trained.
    task = Task(nn.Identity(), 0, pool.label_shares, target.divergence)
    make_method(recipe.method, task, recipe.method_settings)
    return design, recipe


def _twin(network: CommitteeLearner | NetworkLearner) -> Learner:
    """The same network, trained as long on the labels alone."""
    recipe = network.recipe.using("supervised")
    return replace(network, recipe=recipe, stage=BASELINE_STAGE, time_share=_TWIN_TIME)
