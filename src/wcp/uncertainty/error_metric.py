"""The unit of a stated error, and how it is put into words."""

import math
from dataclasses import dataclass

ASK_FOR_LABELS = "Label some of them: `wcp suggest` picks which."


@dataclass(frozen=True)
class ErrorMetric:
    """An error that is a share between 0 and 1, such as that of the wrong rows.

    Parameters
    ----------
    name : str
        What the error is called, as it follows "Estimated".
    remedy : str
        What to tell a user whose labels are too few to hold any out.
    unit : float, default=1.0
        The factor from `Target.errors` to the figure that the user reads.
    worst : float, default=1.0
        The largest error that there can be, before that factor.
    """

    name: str
    remedy: str = ASK_FOR_LABELS
    unit: float = 1.0
    worst: float = 1.0

    def format(self, error: float, decimals: int = 1) -> str:
        """Write an error for people."""
        return f"{error:.{decimals}%}"

    def format_gain(self, gain: float, margin: float) -> str:
        """Write the difference of two errors, with its margin."""
        return f"{100 * gain:.1f} ± {100 * margin:.1f} points"


@dataclass(frozen=True)
class UnboundedErrorMetric(ErrorMetric):
    """An error in the labels' own unit, such as a root mean square."""

    worst: float = math.inf

    def format(self, error: float, decimals: int = 1) -> str:
        """Write an error with as many significant digits as a percentage would have."""
        if error == math.inf:
            return "any size"
        rounded = float(f"{error:.{2 + decimals}g}")
        return f"{rounded:,.12g}"

    def format_gain(self, gain: float, margin: float) -> str:
        """Write the difference of two errors, with its margin."""
        return f"{self.format(gain)} ± {self.format(margin)}"
