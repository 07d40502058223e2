"""What a fit can say about itself, and in which words."""

from dataclasses import dataclass, field

from wcp.uncertainty.error_metric import ASK_FOR_LABELS, ErrorMetric

# No error is stated unless this share of the pool is like the labeled rows.
LEAST_COVERED = 0.2
# More labels pay while this share of the predictions changes without a fifth of them.
_UNSETTLED_IF_LABELS_PAY = 0.02


@dataclass(frozen=True)
class Evidence:
    """How good a fitted model is, by its own estimate: an estimator's `evidence_`.

    Errors are on the unlabeled rows, and are None where they cannot be known. For classes an error
    is the share of wrong rows, for tags 1 − micro F1, and for a number the root mean square in its
    own unit. docs/evidence.md says how they are estimated.

    Parameters
    ----------
    held_out : int
        How many labels were scored by models that had not seen them.
    class_mix : list of float
        The classes' estimated shares of the unlabeled rows, in the order of `classes_`. For a
        number or tags it is ``[1.0]``.
    error : float or None, default=None
        The error of the model that predicts. With no unlabeled rows, it is that on rows like the
        labeled ones.
    interval : tuple of (float, float) or None, default=None
        Its 95% interval.
    labels_only_error : float or None, default=None
        The error of the same learners, trained as long without the unlabeled rows.
    gain_standard_error : float or None, default=None
        The standard error of ``labels_only_error - error``, paired on the held-out labels.
    network_error : float or None, default=None
        The semi-supervised network's error on the held-out labels.
    learner_errors : dict of str to float, default={}
        Each learner's error on the held-out labels, by its name.
    network_share : float, default=1.0
        The network's weight in the blend, from 0 to 1.
    used_unlabeled : bool, default=True
        Whether the training used any unlabeled rows.
    covered : float, default=1.0
        The share of the unlabeled rows that is like the labeled ones. `error` leaves the others
        out, and `interval` allows for all of them to be wrong.
    left_out : int, default=0
        How many unlabeled rows were too unlike the labeled ones to learn from.
    unsettled : float or None, default=None
        The share of the predictions that change when a fifth of the labels is left out.
    metric : ErrorMetric, default=ErrorMetric("error")
        The name and the unit of the errors.

    Examples
    --------
    >>> import wcp
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = wcp.WCPClassifier(steps=10, random_state=0).fit(X[::5], y[::5], X_unlabeled=X)
    >>> evidence = model.evidence_
    >>> low, high = evidence.interval
    >>> low <= evidence.error <= high
    True
    >>> evidence.verdict()
    'Estimated error: ...% (95% interval ...% to ...%), from 30 held-out labels...'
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

    @property
    def labels_pay(self) -> bool:
        """Whether more labels should still improve the model. It is True if that is unknown."""
        return self.unsettled is None or self.unsettled >= _UNSETTLED_IF_LABELS_PAY

    def verdict(self) -> str:
        """State the error, and whether the unlabeled data helped.

        Returns
        -------
        str
            A few sentences, as `wcp train` prints them.
        """
        return f"{self.describe_error()} {self._gain()}".rstrip()

    def describe_error(self) -> str:
        """State the error and its interval, or why they are unknown.

        Returns
        -------
        str
            The first part of `verdict`.
        """
        if self.covered < LEAST_COVERED:
            return (
                "The unlabeled rows are unlike the labeled ones, so the error on them is unknown. "
                f"{ASK_FOR_LABELS}"
            )
        if self.network_error is None:
            return f"No label could be held out, so the error is unknown. {self.metric.remedy}"
        if self.error is None or self.interval is None:  # A run of format 1 has neither.
            return (
                f"The network made {self.network_error:.1%} error on {self.held_out} held-out "
                "labels. Train again to learn the error on the pool."
            )
        low, high = self.interval
        estimate = (
            f"Estimated {self.metric.name}: {self.format_error(self.error)} "
            f"(95% interval {self.format_error(low)} to {self.format_error(high)}), "
            f"from {self.held_out:,} held-out labels."
        )
        if self.covered == 1:
            return estimate
        return (
            f"{estimate} About {1 - self.covered:.0%} of the unlabeled rows are unlike the labeled "
            f"ones; the estimate leaves them out, the interval does not. {ASK_FOR_LABELS}"
        )

    def decision(self) -> str:
        """Say which model predicts: the network, the labels-only models, or a blend of them.

        Returns
        -------
        str
            A sentence, after another if some unlabeled rows were left out.
        """
        if self.network_share == 1:
            choice = "Kept the network."
        elif self.network_share == 0:
            choice = "Kept the labels-only model."
        else:
            choice = f"The network has {self.network_share:.0%} of the weight in the blend."
        if not self.left_out:
            return choice
        left_out = f"{self.left_out:,} rows that are unlike the labeled ones"
        return f"Nothing was learnt from {left_out}. {choice}"

    def advice(self) -> str:
        """Say whether more labels still pay.

        Returns
        -------
        str
            A sentence, or an empty string if that is unknown.
        """
        if self.unsettled is None or self.covered < 1:
            return ""
        reason = f"without a fifth of them, {self.unsettled:.1%} of the answers change"
        if self.labels_pay:
            return f"More labels should still pay: {reason}."
        return f"More labels would probably gain little: {reason}."

    def format_error(self, error: float, decimals: int = 1) -> str:
        """Write an error for people.

        Parameters
        ----------
        error : float
            An error in the unit of `error`.
        decimals : int, default=1
            The decimals of a percentage. A number gets two more significant digits than this.

        Returns
        -------
        str
            A percentage, or a number in the labels' own unit.
        """
        return self.metric.format(error, decimals)

    def _gain(self) -> str:
        """Say whether the unlabeled data helped, or nothing if the question does not arise."""
        if self.error is None or not self.used_unlabeled:
            return ""
        if self.labels_only_error is None or self.gain_standard_error is None:
            return "No equal training on the labels alone shows whether the unlabeled data helped."
        gain = self.labels_only_error - self.error
        margin = 2 * self.gain_standard_error
        if abs(gain) <= margin:
            finding = "It is too close to tell whether the unlabeled data helped"
        elif gain > 0:
            finding = "The unlabeled data helped"
        else:
            finding = "The unlabeled data did not help"
        size = self.metric.format_gain(gain, margin)
        return f"{finding}: a gain of {size} over the same training on the labels alone."
