"""Whether a time budget is long enough for a network to learn from unlabeled data."""

import time
from dataclasses import replace

from wcp.common import log
from wcp.ensemble import Pool
from wcp.learners.config import FitConfig
from wcp.learners.network_plan import NetworkPlan, plan_network
from wcp.modalities import Modality
from wcp.training import ranks
from wcp.training.loop import Trainer

_TIMED_SECONDS = 0.2


def fitted_to_budget(config: FitConfig, pool: Pool, modality: Modality) -> FitConfig:
    """Give `config` the method "supervised" if its time would end within the warm start.

    Until then a step on the labels is worth more than any other, so the pseudo-labels and the
    supervised baseline would only take time from them. What the user has chosen stays as it is.
    """
    chosen_by_user = config.method is not None or config.settings or config.model is not None
    if config.deadline is None or chosen_by_user:
        return config
    plan = plan_network(pool, modality, config)
    if plan is None:
        return config
    if config.resumed_notes:
        return replace(config, method=config.resumed_notes.get("method"))

    needed = _warm_start_seconds(plan, pool, config)
    if needed <= ranks.agreed(config.deadline - time.monotonic()):
        return config
    log.info(
        f"Training on the labels alone. Unlabeled images pay only after some {needed:.0f} s of "
        "that here, which is more than the time that is left."
    )
    return replace(config, method="supervised")


def _warm_start_seconds(plan: NetworkPlan, pool: Pool, config: FitConfig) -> float:
    """Time some supervised steps of a trial network, and extrapolate."""
    with config.runtime.seeded(config.seed):
        network = plan.design.build()
    data = pool.training_set(pool.inputs, pool.labeled)
    trial = Trainer(network, data, plan.recipe.using("supervised"), config.runtime, config.seed)
    steps = plan.recipe.warm_start_steps(len(pool.labeled))
    return steps * trial.seconds_per_step(_TIMED_SECONDS)
