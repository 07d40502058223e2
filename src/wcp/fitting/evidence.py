"""What the held-out labels say about a fit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Evidence:
    """Errors on labels that were held out, weighted to the pool's mix; None where unmeasured."""

    held_out: int
    network_error: float | None
    labels_only_error: float | None
    gain_standard_error: float | None  # of `labels_only_error - network_error`, paired
    network_share: float  # its weight in the blend that predicts
    class_mix: list[float]
    used_unlabeled: bool = True

    def verdict(self) -> str:
        """Whether the unlabeled data helped, and how sure that is, in plain words."""
        if self.network_error is None:
            return "No label could be held out, so the error is unknown. Label two of each class."
        measured = f"{self.network_error:.1%} error on {self.held_out} held-out labels"
        if self.labels_only_error is None or self.gain_standard_error is None:
            return f"The network made {measured}; it was not compared with another model."
        gain, margin = self.labels_only_error - self.network_error, 2 * self.gain_standard_error
        subject = "unlabeled data" if self.used_unlabeled else "network"
        if abs(gain) > margin:
            answer = f"The {subject} helped" if gain > 0 else f"The {subject} did not help"
        else:
            answer = f"It is too close to tell whether the {subject} helped"
        size = f"a gain of {100 * gain:.1f} ± {100 * margin:.1f} points, at 95%"
        rival = f"{self.labels_only_error:.1%} from the labels alone"
        return f"{answer}: {measured}, against {rival} ({size})."

    def decision(self) -> str:
        """Which model predicts."""
        if self.network_share == 1:
            return "Kept the network."
        if self.network_share == 0:
            return "Kept the labels-only model."
        return f"Blended the two, with {self.network_share:.0%} of the weight on the network."
