"""Whether a time budget is long enough for a network to learn from unlabeled data."""

import time
from dataclasses import replace

from wcp.common import log
from wcp.ensemble import Pool
from wcp.learners.config import FitConfig
from wcp.learners.selection import plan
from wcp.modalities import Modality
from wcp.nn import build_network
from wcp.training import ranks
from wcp.training.loop import Trainer

_TIMED_SECONDS = 0.2


def fitted_to_budget(config: FitConfig, pool: Pool, modality: Modality) -> FitConfig:
    """Give `job` the method "supervised" if its time would end within the warm start.

    Until then a step on the labels is worth more than any other, so the pseudo-labels and the
    labels-only rival would only take time from them. What the user has chosen stays as it is.
    """
    design = modality.network(config.sized_for_gpu, config.seconds)
    chosen_by_user = config.method is not None or config.settings or config.model is not None
    if config.deadline is None or design is None or chosen_by_user:
        return config
    if config.resumed_notes:
        return replace(config, method=config.resumed_notes.get("method"))

    design, recipe = plan(pool, modality, config, design)
    with config.runtime.seeded(config.seed):
        network = build_network(design)
    data = pool.training_set(pool.inputs, pool.labeled)
    trial = Trainer(network, data, recipe.using("supervised"), config.runtime, config.seed)
    needed = recipe.warm_start_steps(len(pool.labeled)) * trial.seconds_per_step(_TIMED_SECONDS)
    if needed <= ranks.agreed(config.deadline - time.monotonic()):
        return config
    log.info(
        f"Training on the labels alone. Unlabeled images pay only after some {needed:.0f} s of "
        "that here, which is more than the time that is left."
    )
    return replace(config, method="supervised")
