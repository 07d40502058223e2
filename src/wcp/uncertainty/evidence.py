"""What a fit can say about itself, and in which words."""

from dataclasses import dataclass, field

from wcp.uncertainty.error_metric import ASK_FOR_LABELS, ErrorMetric

LEAST_COVERED = 0.2  # of the pool; for less, no error is stated
_WORTH_LABELS = 0.02  # of the answers that change without a fifth of the labels


@dataclass(frozen=True)
class Evidence:
    """Errors are on the pool's unlabeled rows, and None where they cannot be known.

    For classes an error is the share of wrong rows, for tags 1 − micro F1, and for a number the
    root mean square, in its own unit.

    Attributes:
        error: That of the model which predicts. With no pool, on rows like the labeled ones.
        interval: Its 95% interval.
        held_out: How many labels were scored by models that had not seen them.
        labels_only_error: That of the same learners, trained as long without the unlabeled rows.
        gain_standard_error: Of `labels_only_error - error`, paired.
        learner_errors: Each learner's on the held-out labels; `network_error` is the network's.
        network_share: Its weight in the blend.
        class_mix: The classes' estimated shares of the pool.
        covered: The share of the pool that is like the labeled rows.
        left_out: How many unlabeled rows were too unlike them to learn from.
        unsettled: The share of answers that change when a fifth of the labels is left out.
    """

    held_out: int
    class_mix: list[float]
    error: float | None = None
    interval: tuple[float, float] | None = None
    labels_only_error: float | None = None
    gain_standard_error: float | None = None
    network_error: float | None = None
    learner_errors: dict[str, float] = field(default_factory=dict)
    network_share: float = 1.0
    used_unlabeled: bool = True
    covered: float = 1.0
    left_out: int = 0
    unsettled: float | None = None
    metric: ErrorMetric = field(default=ErrorMetric("error"), repr=False)

    def verdict(self) -> str:
        """The error and whether the unlabeled data helped, in plain words."""
        return " ".join(filter(None, (self.stated(), self._gain())))

    def decision(self) -> str:
        """Which model predicts."""
        kept = {1.0: "Kept the network.", 0.0: "Kept the labels-only model."}
        blended = f"The network has {self.network_share:.0%} of the weight in the blend."
        left_out = (
            f"Nothing was learnt from {self.left_out:,} rows that are unlike the labeled ones. "
        )
        return left_out * bool(self.left_out) + kept.get(self.network_share, blended)

    @property
    def labels_pay(self) -> bool:
        return self.unsettled is None or self.unsettled >= _WORTH_LABELS

    def advice(self) -> str:
        """Whether more labels still pay; empty if that is unknown."""
        if self.unsettled is None or self.covered < 1:
            return ""
        found = f"without a fifth of them, {self.unsettled:.1%} of the answers change"
        if self.labels_pay:
            return f"More labels should still pay: {found}."
        return f"More labels would probably gain little: {found}."

    def spelled(self, error: float, decimals: int = 1) -> str:
        return self.metric.format(error, decimals)

    def stated(self) -> str:
        """The error and its interval, or why they are unknown."""
        if self.covered < LEAST_COVERED:
            unlike = (
                "The unlabeled rows are unlike the labeled ones, so the error on them is unknown."
            )
            return f"{unlike} {ASK_FOR_LABELS}"
        if self.network_error is None:
            remedy = self.metric.remedy
            return f"No label could be held out, so the error is unknown. {remedy}"
        if self.error is None or self.interval is None:  # a run of format 1
            measured = f"{self.network_error:.1%} error on {self.held_out} held-out labels"
            return f"The network made {measured}. Train again to learn the error on the pool."
        error, low, high = map(self.spelled, (self.error, *self.interval))
        stated = f"Estimated {self.metric.name}: {error} (95% interval {low} to {high})"
        stated += f", from {self.held_out:,} held-out labels."
        if self.covered == 1:
            return stated
        rest = f"About {1 - self.covered:.0%} of the unlabeled rows are unlike the labeled ones"
        return f"{stated} {rest}; the estimate leaves them out, the interval does not. {ASK_FOR_LABELS}"

    def _gain(self) -> str:
        if self.error is None or not self.used_unlabeled:
            return ""
        if self.labels_only_error is None or self.gain_standard_error is None:
            return "No equal training on the labels alone shows whether the unlabeled data helped."
        gain, margin = self.labels_only_error - self.error, 2 * self.gain_standard_error
        answer = "The unlabeled data helped" if gain > 0 else "The unlabeled data did not help"
        if abs(gain) <= margin:
            answer = "It is too close to tell whether the unlabeled data helped"
        size = f"a gain of {self.metric.format_gain(gain, margin)}"
        return f"{answer}: {size} over the same training on the labels alone."
