"""Which learners a pool gets."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from wcp.common import InputError
from wcp.ensemble import NETWORK, SUPERVISED_BASELINE, EnsembleSpec, Learner, Pool
from wcp.geometry import Projection
from wcp.geometry.projection import FEWEST_COMPONENTS, MOST_COMPONENTS
from wcp.learners import LEARNERS
from wcp.learners.boosting import BoostingLearner
from wcp.learners.committee import CommitteeLearner
from wcp.learners.config import FitConfig
from wcp.learners.forest import ForestLearner, MeanForestLearner, affordable_trees
from wcp.learners.gaussian_process import GaussianProcessLearner
from wcp.learners.graph import GraphLearner, node_limit
from wcp.learners.kernel_ridge import KernelRidgeLearner
from wcp.learners.linear import CharNgramLearner, LinearLearner
from wcp.learners.metric import Metric
from wcp.learners.names import NamesLearner, names_fit
from wcp.learners.network import NetworkLearner
from wcp.learners.network_plan import NetworkPlan, plan_network
from wcp.learners.space import Space
from wcp.learners.stage import BASELINE_STAGE
from wcp.learners.tagging import TaggingLearner
from wcp.modalities import FeatureBlocks, Modality, NameEmbeddings, defaults, width_of
from wcp.targets import LearnerName, Target
from wcp.targets.ensemble_defaults import MODEST_NETWORK_SHARE

# The class prior and the error are estimated on so many unlabeled rows.
_SAMPLE_SIZE = 2000
# They are fewer where each is a pass through a costly network,
NETWORK_SAMPLE_SIZE = 1000
# or where rows × outputs would exceed this.
_MOST_SAMPLED_SCORES = 400_000

# The supervised baseline gets this share of a time budget.
_BASELINE_TIME_SHARE = 0.07
# In distances the character n-grams have this weight, and the other features 1.
_CHAR_NGRAM_WEIGHT = 0.4


def choose_ensemble(
    pool: Pool, modality: Modality, config: FitConfig, name_embeddings: NameEmbeddings | None = None
) -> EnsembleSpec:
    """Choose the learners that suit the data and the target, and add the user's own."""
    plan = plan_network(pool, modality, config)
    if plan is None:
        spec = _committee_ensemble(pool, modality, config, name_embeddings)
    else:
        spec = _single_network_ensemble(plan, config)

    reserved = {NETWORK, *spec.base_learners, *(built_in.name for built_in in LEARNERS)}
    for learner in config.learners:
        if learner.name in reserved:
            raise InputError(f"There already is a learner called {learner.name!r}.")
        spec.base_learners[learner.name] = learner
    spec.sample_size = min(spec.sample_size, _MOST_SAMPLED_SCORES // len(pool.target.names))
    spec.adapts_to_prior = config.method != "supervised"
    if not config.safeguard and not len(pool.unlabeled):
        spec.base_learners = {}  # They would be neither blended nor asked about the pool.
    return spec


def _single_network_ensemble(plan: NetworkPlan, config: FitConfig) -> EnsembleSpec:
    network = NetworkLearner(config, plan.recipe, plan.design, plan.design.build(config.model))
    spec = EnsembleSpec(
        network=network, sample_size=NETWORK_SAMPLE_SIZE, folds=1, device=config.runtime.device
    )
    if plan.recipe.method != "supervised":
        spec.base_learners[SUPERVISED_BASELINE] = _supervised_baseline(network)
    return spec


def _committee_ensemble(
    pool: Pool, modality: Modality, config: FitConfig, name_embeddings: NameEmbeddings | None
) -> EnsembleSpec:
    """Choose a committee and the base learners for rows that are vectors."""
    target = pool.target
    labels = len(pool.labeled)
    blocks = modality.blocks(pool.inputs.shape[1])
    # With few columns, the trees can tell from a few labels which of them matter.
    is_narrow = (
        blocks.plain.stop == blocks.dense.stop <= MOST_COMPONENTS
        and modality.quantities < FEWEST_COMPONENTS
    )
    default_recipe, hidden = defaults.committee(len(pool.inputs), is_narrow, len(target.names))
    recipe = config.recipe(default_recipe, target)
    steps = recipe.schedule.steps

    learners, space = _supervised_learners(
        pool, blocks, name_embeddings, steps=steps, is_narrow=is_narrow
    )
    network = CommitteeLearner(config, recipe, space, hidden)
    # The baseline only tells whether the pool helped, which a pool smaller than the labels cannot.
    if config.safeguard and recipe.method != "supervised" and len(pool.unlabeled) >= labels:
        learners[SUPERVISED_BASELINE] = _supervised_baseline(network)

    most_rows = defaults.rows_for(steps)
    graphs = 1 if space.stretch is None else len(pool.folds)
    nodes = min(node_limit(len(target.names), graphs), most_rows)
    # Where over half of the nodes would have labels, the network needs no pseudo-labels.
    if 2 * labels <= nodes and len(pool.unlabeled) and config.method != "supervised":
        transductive = _transductive_learners(
            pool, space, name_embeddings, unlabeled_nodes=nodes - labels
        )
        learners |= transductive
        if transductive:  # They can only score their own nodes.
            most_rows = nodes - labels

    has_learnt_metric = space.stretch is not None
    return EnsembleSpec(
        base_learners=learners,
        network=network,
        sample_size=min(_SAMPLE_SIZE, most_rows),
        network_share=MODEST_NETWORK_SHARE if has_learnt_metric else target.ensemble.network_share,
        prior_weights=target.ensemble.prior_weights,
    )


def _supervised_learners(
    pool: Pool,
    blocks: FeatureBlocks,
    name_embeddings: NameEmbeddings | None,
    *,
    steps: int,
    is_narrow: bool,
) -> tuple[dict[str, Learner], Space]:
    """Choose those that learn from the labels alone, and the space that the others work in."""
    target = pool.target
    plain = blocks.plain.stop
    dense = blocks.dense.stop
    trees = affordable_trees(defaults.trees_for(steps), len(target.names))
    most_rows = defaults.rows_for(steps)

    candidates: dict[LearnerName, Learner] = {LearnerName.LINEAR: LinearLearner(width=dense)}
    if 0 < plain < dense:
        # A text column that says nothing would drown the others in hundreds of features.
        candidates[LearnerName.PLAIN_LINEAR] = LinearLearner(width=plain)
    space = None
    if plain and trees:
        votes = LearnerName.FOREST in target.ensemble.learners
        forest_class = ForestLearner if votes else MeanForestLearner
        forest = forest_class(trees=trees, width=plain)
        metric = Metric(pool, forest, most_rows)
        candidates[LearnerName(forest.name)] = forest
        candidates[LearnerName.BOOSTING] = BoostingLearner(trees=trees, width=plain)
        candidates[LearnerName.GAUSSIAN_PROCESS] = GaussianProcessLearner(metric, steps)
        if is_narrow:
            space = Space.learnt(pool, metric)
    if space is None:
        scales = torch.ones(pool.inputs.shape[1])
        scales[blocks.char_ngrams] = _CHAR_NGRAM_WEIGHT
        space = Space.of(pool, Projection.fit(pool.inputs, most_rows, scales))
        candidates[LearnerName.KERNEL_RIDGE] = KernelRidgeLearner(space.projection)
    candidates[LearnerName.TAGGING] = TaggingLearner(name_embeddings)
    if width_of(blocks.char_ngrams):
        candidates[LearnerName.CHAR_NGRAMS] = CharNgramLearner(start=blocks.char_ngrams.start)
    return _allowed_by(target, candidates), space


def _transductive_learners(
    pool: Pool, space: Space, name_embeddings: NameEmbeddings | None, unlabeled_nodes: int
) -> dict[str, Learner]:
    """Choose those that work on the neighbour graph, and give the network its pseudo-labels."""
    candidates: dict[LearnerName, Learner] = {}
    if name_embeddings is not None and LearnerName.NAMES in pool.target.ensemble.learners:
        rows = torch.cat([pool.labeled, pool.unlabeled[:_SAMPLE_SIZE]])
        if names_fit(name_embeddings, pool.inputs[rows], pool.labels[rows]):
            candidates[LearnerName.NAMES] = NamesLearner(name_embeddings, space, unlabeled_nodes)
    candidates[LearnerName.GRAPH] = GraphLearner(space, unlabeled_nodes)
    return _allowed_by(pool.target, candidates)


def _allowed_by(target: Target, candidates: Mapping[LearnerName, Learner]) -> dict[str, Learner]:
    """Keep the learners that `target` lists, under the plain strings that users see."""
    allowed = {}
    for name, learner in candidates.items():
        if name in target.ensemble.learners:
            # Either kind of forest is shown and stored as "forest".
            shown = LearnerName.FOREST if name == LearnerName.MEAN_FOREST else name
            allowed[shown.value] = learner
    return allowed


def _supervised_baseline(network: CommitteeLearner | NetworkLearner) -> Learner:
    """Make the same network, trained as long on the labels alone."""
    return replace(
        network,
        recipe=network.recipe.using("supervised"),
        stage_name=BASELINE_STAGE,
        time_share=_BASELINE_TIME_SHARE,
    )
