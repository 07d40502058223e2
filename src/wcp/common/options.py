"""What the estimator's arguments and the command's options share. Nothing heavy is imported."""

import re

from wcp.common.errors import InputError

AUDITED = 60
SUGGESTIONS = 20
CHECKPOINT_EVERY = 30.0  # This is in seconds.


def seconds_in(duration: float | str) -> float:
    """Give seconds, from a number of them or from a text such as "90s", "5m" or "1.5h"."""
    match = re.fullmatch(r"(\d*\.?\d+) *(s|sec|m|min|h|)", str(duration).strip().lower())
    if match is None or float(match[1]) == 0:
        raise InputError(f"{duration!r} is not a length of time. Write it as 90s, 5m or 2h.")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2][:1], 1)
