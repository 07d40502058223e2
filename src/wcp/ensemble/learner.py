"""The base of every learner, and the one way in which it is scored on held-out labels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from wcp.ensemble.pool import Pool
from wcp.nn import OwnModel, copy_on
from wcp.targets import Target
from wcp.training.batches import PseudoLabels

CPU = torch.device("cpu")


class Scores(NamedTuple):
    """A learner's scores for rows whose labels it has not seen.

    Attributes
    ----------
    out_of_fold : Tensor of shape (held-out rows, outputs)
        For `Pool.validation`, each by the model of its fold.
    by_fold : Tensor of shape (folds, sampled rows, outputs)
        For `Pool.sample`, by the same models.
    final : Tensor of shape (sampled rows, outputs)
        For `Pool.sample`, by the model of all labels.
    """

    out_of_fold: Tensor
    by_fold: Tensor
    final: Tensor

    def adjusted(self, logit_adjustment: Tensor) -> "Scores":
        """Add one value for each output to all of the scores."""
        return Scores(*(part + logit_adjustment for part in self))


def weighted_sum(scores: Iterable[Scores], weights: Iterable[float | Tensor]) -> Scores:
    """Add up several learners' scores."""
    factors = torch.tensor([float(weight) for weight in weights])
    return Scores(*(torch.stack(parts, dim=-1) @ factors for parts in zip(*scores, strict=True)))


@dataclass
class Fit:
    """What a learner has made of a pool.

    Attributes
    ----------
    model : Module or None
        The model of all labels, on the CPU. It is None if only the pool's own rows can be scored.
    predict_fold : callable
        It takes a fold's number and rows, and scores them without that fold's held-out labels.
    design : dict
        The JSON that a run stores, and that `Learner.blank` is given.
    pseudo_labels : PseudoLabels or None
        Each fold's scores for unlabeled rows, if the learner offers them to guide the network.
    history : list of dict
        A network's training loss over time.
    """

    model: nn.Module | None
    predict_fold: Callable[[int, Tensor], Tensor]
    design: dict[str, Any] = field(default_factory=dict)
    pseudo_labels: PseudoLabels | None = None
    history: list[dict[str, float]] = field(default_factory=list)


class Learner:
    """A way to learn from labels, whose model is weighed and blended with the others.

    Write `fit`, or `fit_folds` where the folds can share their work. A model maps a batch of inputs
    to scores of shape (rows, outputs). For classes these are on about the scale of
    log-probabilities, for tags they are log-odds, and for a number z-scores.

    A scikit-learn classifier or regressor needs no subclass: `learners=` takes it as it is.

    Attributes
    ----------
    name : str
        Its name in the evidence and in a stored run. No other learner may have the same.
    model : type
        The class of what `fit` returns, if that can be built without arguments, as a `Fitted` can.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> from sklearn.datasets import load_iris
    >>> from wcp.learners import Fitted, Learner
    >>> class Centres(Fitted):
    ...     centres: torch.Tensor
    ...
    ...     def forward(self, rows):
    ...         return -10 * torch.cdist(rows, self.centres)
    >>> class NearestCentre(Learner):
    ...     name = "nearest_centre"
    ...     model = Centres
    ...
    ...     def fit(self, pool, visible):
    ...         rows, codes, weights = pool.examples(visible)
    ...         means = [rows[codes == code].mean(dim=0) for code in codes.unique()]
    ...         return Centres(centres=torch.stack(means))
    >>> X, y = load_iris(return_X_y=True)
    >>> model = wcp.WCPClassifier(learners=[NearestCentre()], steps=10, random_state=0).fit(X, y)
    >>> model.evidence_.learner_errors["nearest_centre"] < 0.25
    True
    """

    name: str
    model: ClassVar[type[nn.Module]]

    def fit(self, pool: Pool, visible: Tensor) -> nn.Module:
        """Fit a model that has read the labels of the `visible` rows, and no others.

        Parameters
        ----------
        pool : Pool
            All the rows. `pool.examples(visible)` gives inputs, codes and weights to learn from.
        visible : Tensor of shape (labels,)
            The indices of the rows whose labels may be read.

        Returns
        -------
        Module
            The model, on the CPU.
        """
        raise NotImplementedError

    def fit_folds(self, pool: Pool) -> Fit:
        """Fit the model of all labels, and offer one for each fold. By default it calls `fit`.

        Parameters
        ----------
        pool : Pool
            All the rows, and their folds.

        Returns
        -------
        Fit
            The model, and a function that scores rows without one fold's labels.
        """

        def predict_fold(fold: int, rows: Tensor) -> Tensor:
            return pool.scores(self.fit(pool, pool.folds[fold].visible), rows)

        return Fit(self.fit(pool, pool.labeled), predict_fold)

    @classmethod
    def blank(cls, design: Mapping[str, Any], target: Target, own: OwnModel | None) -> nn.Module:
        """Build a model to load a stored run's tensors into. By default it is `model()`.

        Parameters
        ----------
        design : mapping
            The `design` of the `Fit`, as the run stored it.
        target : Target
            What the run predicts.
        own : Module, callable, str or None
            The `model` that was passed to `wcp.load`.

        Returns
        -------
        Module
            A model of the right structure.
        """
        return cls.model()


def cross_fit(learner: Learner, pool: Pool, device: torch.device = CPU) -> tuple[Fit, Scores]:
    """Fit `learner`, and score the held-out rows and the pool's sample with it."""
    fit = learner.fit_folds(pool)
    fit.design["learner"] = str(learner.name)
    out_of_fold = []
    by_fold = []
    for number, (_, validation) in enumerate(pool.folds):
        # The first fold is scored even if it holds out nothing, so that the sample has scores.
        if len(validation) or number == 0:
            scores = fit.predict_fold(number, torch.cat([validation, pool.sample]))
            out_of_fold.append(scores[: len(validation)])
            by_fold.append(scores[len(validation) :])
    if fit.model is None:
        final = torch.stack(by_fold).mean(dim=0)
    else:
        final = pool.scores(copy_on(device, fit.model), pool.sample, device)
    return fit, Scores(torch.cat(out_of_fold), torch.stack(by_fold), final)
