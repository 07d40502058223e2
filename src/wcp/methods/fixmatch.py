"""FixMatch (Sohn et al., 2020): a confident prediction on a weak view labels a strong view."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.methods.base import Batch, Method, Task


class FixMatch(Method):
    """FixMatch [1]_, named "fixmatch": hard pseudo-labels above a threshold of confidence.

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    threshold : float, default=0.95
        The least probability at which a pseudo-label counts.
    **settings
        The `weight` and `ramp` of `Method`.

    References
    ----------
    .. [1] Sohn et al., "FixMatch: Simplifying Semi-Supervised Learning with Consistency and
       Confidence", NeurIPS 2020.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> method = wcp.methods.FixMatch(task, threshold=0.9)
    >>> method.pseudo_labels(torch.tensor([[0.95, 0.03, 0.02], [0.2, 0.7, 0.1]]))
    (tensor([0, 1]), tensor([ True, False]))
    """

    views = ("weak", "strong")

    def __init__(self, task: Task, threshold: float = 0.95, **settings: Any) -> None:
        super().__init__(task, **settings)
        self.threshold = threshold

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        """Compute the cross-entropy of the strong view against the weak view's pseudo-labels.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        batch : Batch
            The examples of this step.

        Returns
        -------
        Tensor of shape ()
            The weighted losses, averaged over all unlabeled examples.
        """
        weak, strong = batch.views
        with torch.no_grad():
            labels, weights = self.pseudo_labels(model(weak).float().softmax(dim=1))
        losses = F.cross_entropy(model(strong).float(), labels, reduction="none")
        return (weights * losses).mean()

    def pseudo_labels(self, predictions: Tensor) -> tuple[Tensor, Tensor]:
        """Choose each example's likeliest class, and count it if it reaches the threshold.

        Parameters
        ----------
        predictions : Tensor of shape (unlabeled, classes)
            The probabilities on the weak view.

        Returns
        -------
        labels : Tensor of shape (unlabeled,)
            Class indices.
        weights : Tensor of shape (unlabeled,)
            Whether each counts.
        """
        confidence, labels = predictions.max(dim=1)
        return labels, confidence >= self.threshold
