"""The largest inputs that wcp takes. Beyond them it refuses at once."""

from wcp.common.errors import InputError

COLUMNS = 20_000
CLASSES = 1_000
CELLS = 2_000_000_000  # This counts rows × features, which are held as float32.
SHEET_CELLS = 100_000_000  # This counts the rows × columns that a worksheet uses.
LABEL_LENGTH = 1_000
IMAGE_PIXELS = 170_000_000
TOKENS = 8_192  # The rest of a longer text is not read.
SUGGESTIONS = 10_000


def refuse_beyond(limit: int, count: int, what: str, remedy: str = "") -> None:
    """Raise `InputError` if a `count` of `what` is over its `limit`."""
    if count > limit:
        raise InputError(f"There are {count:,} {what}; the limit is {limit:,}. {remedy}".strip())
