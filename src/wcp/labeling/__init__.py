"""Between a model and the user's files: predictions out, and rows to label."""

from wcp.labeling.predictions import Predictions
from wcp.labeling.suggestions import write_suggestions

__all__ = ["Predictions", "write_suggestions"]
