"""Turning a budget of time into a number of steps."""

import time
from collections.abc import Callable
from typing import NamedTuple

from wcp.training import ranks
from wcp.training.runtime import Runtime

# A warm start takes at most this share of the steps, so that the method always gets some.
LONGEST_WARM_START = 0.85
# The first steps choose kernels, and may capture a CUDA graph.
_UNTIMED_STEPS = 3


class Pace(NamedTuple):
    """The seconds that a step takes, with the unlabeled data and in the warm start."""

    full: float
    warm_start: float

    def steps_in(self, seconds: float, warm_start_steps: int) -> int:
        """Count the steps that fit into `seconds`, if a whole warm start has so many."""
        saving = self.full - self.warm_start
        with_whole_warm_start = (seconds + saving * warm_start_steps) / self.full
        with_warm_start_cut = seconds / (self.full - LONGEST_WARM_START * saving)
        return max(1, int(min(with_whole_warm_start, with_warm_start_cut)))


def seconds_per_call(step: Callable[[], object], runtime: Runtime, budget: float) -> float:
    """Repeat `step` for about `budget` seconds, and give its mean time."""
    for _ in range(_UNTIMED_STEPS):
        step()
    runtime.wait()
    start = time.perf_counter()
    calls = 0
    elapsed = 0.0
    while elapsed <= budget:
        # The bursts grow, so that the host runs ahead of the device as it does in training.
        for _ in range(max(1, calls // 2)):
            step()
            calls += 1
        runtime.wait()
        elapsed = ranks.agreed(time.perf_counter() - start)
    return elapsed / calls
