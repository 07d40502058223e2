"""What the held-out labels say about a fit."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from wcp.fitting.held_out import HeldOut


@dataclass(frozen=True)
class Evidence:
    """Errors on labels that were held out, weighted to the pool's estimated class mix.

    They are None where no label could be held out, or there was no comparison.
    """

    held_out: int
    network_error: float | None
    labels_only_error: float | None
    gain_standard_error: float | None  # of `labels_only_error - network_error`, paired
    network_share: float  # its weight in the blend that predicts
    class_mix: list[float]
    used_unlabeled: bool = True

    @classmethod
    def of(cls, held_out: HeldOut, network: Tensor, labels_only: Tensor | None = None) -> Self:
        """From the held-out scores of the two."""
        count, weights, errors = len(network), held_out.importance, held_out.errors(network)
        error, rival_error, deviation = float(weights @ errors) if count else None, None, None
        if labels_only is not None:
            rival = held_out.errors(labels_only)
            rival_error, gains = float(weights @ rival), rival - errors
            # One disagreement is added, so that a few labels never seem to leave no doubt.
            deviation = (
                float((weights * (gains - weights @ gains)).square().sum() + count**-2) ** 0.5
            )
        return cls(count, error, rival_error, deviation, 1.0, held_out.mix.tolist())

    @property
    def lead(self) -> float:
        """The network's gain over the labels alone, in standard errors."""
        if self.network_error is None or self.labels_only_error is None:
            return 0.0
        return (self.labels_only_error - self.network_error) / (self.gain_standard_error or 1)

    def verdict(self) -> str:
        """Whether the unlabeled data helped, and how sure that is, in plain words."""
        if self.network_error is None:
            return (
                "No label could be held out, so the error is unknown. Label two or more per class."
            )
        measured = f"{self.network_error:.1%} error on {self.held_out} held-out labels"
        if self.labels_only_error is None or self.gain_standard_error is None:
            return f"The network made {measured}; it was not compared with another model."
        gain, margin = self.labels_only_error - self.network_error, 2 * self.gain_standard_error
        subject = "unlabeled data" if self.used_unlabeled else "network"
        if abs(gain) > margin:
            answer = f"The {subject} helped" if gain > 0 else f"The {subject} did not help"
        else:
            answer = f"It is too close to tell whether the {subject} helped"
        return (
            f"{answer}: {measured}, against {self.labels_only_error:.1%} from the labels alone "
            f"(a gain of {100 * gain:.1f} ± {100 * margin:.1f} points, at 95%)."
        )

    def decision(self) -> str:
        """Which model predicts."""
        if self.network_share == 1:
            return "Kept the network."
        if self.network_share == 0:
            return "Kept the labels-only model."
        return f"Blended the two, with {self.network_share:.0%} of the weight on the network."
