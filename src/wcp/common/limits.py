"""The largest inputs that wcp takes. Beyond them it refuses at once."""

from wcp.common.errors import InputError

COLUMNS = 20_000
CLASSES = 1_000
CELLS = 2_000_000_000  # rows × features, held as float32
SHEET_CELLS = 100_000_000  # rows × columns that a worksheet uses
LABEL_LENGTH = 1_000
IMAGE_PIXELS = 170_000_000
TOKENS = 8_192  # of a text; the rest is not read
SUGGESTIONS = 10_000


def refuse_beyond(limit: int, count: int, what: str, remedy: str = "") -> None:
    if count > limit:
        raise InputError(f"There are {count:,} {what}; the limit is {limit:,}. {remedy}".strip())
