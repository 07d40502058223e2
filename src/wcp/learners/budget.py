"""Whether a time budget is long enough for a network to learn from unlabeled data."""

import time
from dataclasses import replace

from wcp.common import log
from wcp.fitting import Pool
from wcp.learners.job import Job
from wcp.learners.lineups import plan
from wcp.modalities import Modality
from wcp.networks import build_network
from wcp.training import ranks
from wcp.training.loop import Trainer

_TIMED_SECONDS = 0.2


def fitted_to_budget(job: Job, pool: Pool, modality: Modality) -> Job:
    """Give `job` the method "supervised" if its time would end within the warm start.

    Until then a step on the labels is worth more than any other, so the pseudo-labels and the
    labels-only rival would only take time from them. What the user has chosen stays as it is.
    """
    design = modality.network(job.sized_for_gpu, job.seconds)
    chosen_by_user = job.method is not None or job.settings or job.model is not None
    if job.deadline is None or design is None or chosen_by_user:
        return job
    if job.resumed_notes:
        return replace(job, method=job.resumed_notes.get("method"))

    design, recipe = plan(pool, modality, job, design)
    with job.runtime.seeded(job.seed):
        network = build_network(design)
    data = pool.training_set(pool.inputs, pool.labeled)
    trial = Trainer(network, data, recipe.using("supervised"), job.runtime, job.seed)
    needed = recipe.warm_start_steps(len(pool.labeled)) * trial.seconds_per_step(_TIMED_SECONDS)
    if needed <= ranks.agreed(job.deadline - time.monotonic()):
        return job
    log.info(
        f"Training on the labels alone. Unlabeled images pay only after some {needed:.0f} s of "
        "that here, which is more than the time that is left."
    )
    return replace(job, method="supervised")
