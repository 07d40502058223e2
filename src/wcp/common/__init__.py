"""What every layer shares. Nothing heavy is imported, so the command starts at once."""

from wcp.common.errors import InputError, TrainingError, nearest_hint
from wcp.common.progress import advance, log, metrics, progress_bar
