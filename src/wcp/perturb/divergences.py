"""How far two outputs of a model are apart: the ℓ of the WCP paper's equation 1."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.common import InputError


class Divergence(ABC):
    """The base of the divergences, each of which reads outputs as one family of distributions.

    Call one as `divergence(clean, perturbed)`. It gives one value for each prediction. A subclass
    writes `__call__`, `curvature` and `supervised`.

    Attributes
    ----------
    exclusive_classes : bool
        Whether a prediction is one distribution over classes that exclude each other. Only then
        is a label a class index, and only then does a class prior apply.

    See Also
    --------
    KL, Bernoulli, SquaredError : The divergences to use.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> class Quadratic(wcp.perturb.Divergence):
    ...     def __call__(self, clean, perturbed):
    ...         return (perturbed - clean).square().sum(dim=-1) / 2
    ...
    ...     def curvature(self, clean, change):
    ...         return change
    ...
    ...     def supervised(self, output, target):
    ...         return self(target, output)
    >>> loss = wcp.VATLoss(epsilon=0.5, divergence=Quadratic())
    >>> loss(torch.nn.Identity(), torch.randn(16, 8))
    tensor(0.1250)
    """

    exclusive_classes: ClassVar[bool] = False

    def arrange(self, output: Tensor, input_shape: torch.Size) -> Tensor:
        """Lay a model's output out as the other methods take it.

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The output as the model gives it.
        input_shape : torch.Size
            The shape of the model's input.

        Returns
        -------
        Tensor of shape (batch, ...)
            By default, `output` itself.
        """
        return output

    @abstractmethod
    def __call__(self, clean: Tensor, perturbed: Tensor) -> Tensor:
        """Compute the divergence of each prediction in `perturbed` from that in `clean`."""

    @abstractmethod
    def curvature(self, clean: Tensor, change: Tensor) -> Tensor:
        """Multiply a vector by the divergence's Hessian in `perturbed`, at `perturbed = clean`.

        Parameters
        ----------
        clean : Tensor of shape (batch, ...)
            The clean output.
        change : Tensor of shape (batch, ...)
            The vector.

        Returns
        -------
        Tensor of shape (batch, ...)
            The product.
        """

    @abstractmethod
    def supervised(self, output: Tensor, target: Tensor) -> Tensor:
        """Compute the loss against known targets.

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The output, as `arrange` lays it out.
        target : Tensor of shape (batch, ...)
            The targets.

        Returns
        -------
        Tensor of shape (batch, ...)
            One loss for each prediction.
        """

    def decide(self, output: Tensor) -> Tensor:
        """Give the targets that the model itself would choose.

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The output, as `arrange` lays it out.

        Returns
        -------
        Tensor of shape (batch, ...)
            Targets for `supervised`.

        Raises
        ------
        InputError
            By default, since a number is no decision.
        """
        raise InputError("Regression needs targets: call the loss as loss(model, x, y).")

    def entropy(self, output: Tensor) -> Tensor | None:
        """Compute the entropy of each prediction, in nats.

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The output, as `arrange` lays it out.

        Returns
        -------
        Tensor of shape (batch, ...) or None
            By default None, for an output that does not set the entropy.
        """
        return None

    def variances(self, output: Tensor) -> Tensor | None:
        """Give a diagonal that stands in for the Hessian, by which a radius is cut to its harm.

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The output, as `arrange` lays it out.

        Returns
        -------
        Tensor of shape (batch, ...) or None
            By default None, for a divergence that has the targets' unit. A harm is then ignored.
        """
        return None


class OverClasses(Divergence):
    """A divergence whose predictions are class probabilities, so that a loss can steer by them."""

    @abstractmethod
    def entropy(self, output: Tensor) -> Tensor:
        """Compute the entropy of each prediction, in nats.

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The output, as `arrange` lays it out.

        Returns
        -------
        Tensor of shape (batch, ...)
            One value for each prediction.
        """

    @abstractmethod
    def probabilities(self, output: Tensor) -> Tensor:
        """Turn logits into probabilities, grouped into heads whose classes exclude each other.

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The output, as `arrange` lays it out.

        Returns
        -------
        Tensor of shape (batch, ..., heads, classes)
            The last axis sums to 1.
        """


class KL(OverClasses):
    """The Kullback–Leibler divergence between softmax outputs, per example, pixel or token.

    It takes logits, and is what `divergence="kl"` names.

    Parameters
    ----------
    class_dim : int, optional
        The output's axis of classes. It is needed only for an output with three axes whose shape
        does not tell whether the classes come second or last.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> clean = torch.tensor([[0.5, 0.5]]).log()
    >>> perturbed = torch.tensor([[0.9, 0.1]]).log()
    >>> wcp.KL()(clean, perturbed)
    tensor([0.5108])

    Here the output's shape, (4, 5, 3), does not tell where the classes are:

    >>> loss = wcp.VATLoss(divergence=wcp.KL(class_dim=2))
    >>> loss.per_example(torch.nn.Linear(3, 3), torch.randn(4, 5, 3)).shape
    torch.Size([4, 5])
    """

    exclusive_classes = True

    def __init__(self, class_dim: int | None = None) -> None:
        self.class_dim = class_dim

    def arrange(self, output: Tensor, input_shape: torch.Size) -> Tensor:
        """Move the classes to the last axis.

        Parameters
        ----------
        output : Tensor of shape (batch, classes, ...) or (batch, length, classes)
            The logits as the model gives them.
        input_shape : torch.Size
            The shape of the model's input, which tells positions from classes.

        Returns
        -------
        Tensor of shape (batch, ..., classes)
            A view of `output`.
        """
        if output.ndim > 1:
            output = output.movedim(self._class_dim(output.shape, input_shape), -1)
        if output.ndim < 2 or output.shape[-1] < 2:
            raise InputError(
                "The model gives one number per prediction, and a softmax over one class never "
                "changes. Use divergence='bernoulli' for a logit or 'squared' for regression."
            )
        return output

    def _class_dim(self, shape: torch.Size, input_shape: torch.Size) -> int:
        if self.class_dim is not None:
            return self.class_dim
        if len(shape) != 3:
            return 1
        positions_second = shape[1:2] == input_shape[1:2]
        positions_last = shape[2:3] == input_shape[2:3]
        if positions_second == positions_last:
            raise InputError(
                f"An output of shape {tuple(shape)} could hold its classes on axis 1 or 2. "
                "Say which, as in divergence=wcp.KL(class_dim=2)."
            )
        return 2 if positions_second else 1

    def __call__(self, clean: Tensor, perturbed: Tensor) -> Tensor:
        """Compute KL(softmax(clean) ‖ softmax(perturbed)) over the last axis."""
        log_p = _log_softmax(clean)
        return (log_p.exp() * (log_p - _log_softmax(perturbed))).sum(dim=-1)

    def curvature(self, clean: Tensor, change: Tensor) -> Tensor:
        """Multiply a vector by diag(p) − ppᵀ, where p is the clean prediction.

        Parameters
        ----------
        clean : Tensor of shape (batch, ..., classes)
            The clean logits.
        change : Tensor of shape (batch, ..., classes)
            The vector.

        Returns
        -------
        Tensor of shape (batch, ..., classes)
            The product.
        """
        p = clean.softmax(dim=-1)
        return p * (change - (p * change).sum(dim=-1, keepdim=True))

    def supervised(self, output: Tensor, target: Tensor) -> Tensor:
        """Compute the cross-entropy.

        Parameters
        ----------
        output : Tensor of shape (batch, ..., classes)
            The logits.
        target : Tensor of shape (batch, ...) or (batch, classes, ...)
            Class indices, or probabilities.

        Returns
        -------
        Tensor of shape (batch, ...)
            One loss for each prediction.
        """
        return F.cross_entropy(output.movedim(-1, 1), target, reduction="none")

    def decide(self, output: Tensor) -> Tensor:
        """Choose the likeliest class.

        Parameters
        ----------
        output : Tensor of shape (batch, ..., classes)
            The logits.

        Returns
        -------
        Tensor of shape (batch, ...)
            Class indices.
        """
        return output.argmax(dim=-1)

    def entropy(self, output: Tensor) -> Tensor:
        """Compute the entropy of the softmax, in nats.

        Parameters
        ----------
        output : Tensor of shape (batch, ..., classes)
            The logits.

        Returns
        -------
        Tensor of shape (batch, ...)
            One value for each prediction.
        """
        # The logarithm's share of the gradient is Σ dp = 0. Left in, its rounding error
        # would drown the gradient of a confident prediction.
        return -(output.softmax(dim=-1) * _log_softmax(output.detach())).sum(dim=-1)

    def variances(self, output: Tensor) -> Tensor:
        """Give the probabilities p, whose diagonal stands in for the Hessian.

        Parameters
        ----------
        output : Tensor of shape (batch, ..., classes)
            The logits.

        Returns
        -------
        Tensor of shape (batch, ..., classes)
            The diagonal. It is exact for gradients, which sum to zero over the classes.
        """
        return output.softmax(dim=-1)

    def probabilities(self, output: Tensor) -> Tensor:
        """Apply the softmax.

        Parameters
        ----------
        output : Tensor of shape (batch, ..., classes)
            The logits.

        Returns
        -------
        Tensor of shape (batch, ..., 1, classes)
            The probabilities, as one head.
        """
        return output.softmax(dim=-1).unsqueeze(-2)


def _log_softmax(logits: Tensor) -> Tensor:
    # A class that is ruled out with -inf would otherwise give 0 × inf.
    return logits.log_softmax(dim=-1).clamp_min(torch.finfo(logits.dtype).min)


class Bernoulli(OverClasses):
    """The Kullback–Leibler divergence between sigmoid outputs, for binary and multi-label models.

    It takes logits of any shape, and each is a prediction of its own. It is what
    `divergence="bernoulli"` names.

    Examples
    --------
    >>> import torch
    >>> from wcp.perturb import Bernoulli
    >>> clean = torch.tensor([[0.5, 0.5]]).logit()
    >>> perturbed = torch.tensor([[0.9, 0.2]]).logit()
    >>> Bernoulli()(clean, perturbed)
    tensor([[0.5108, 0.2231]])
    """

    def __call__(self, clean: Tensor, perturbed: Tensor) -> Tensor:
        """Compute KL(sigmoid(clean) ‖ sigmoid(perturbed)) for each logit."""
        return self.supervised(perturbed, clean.sigmoid()) - self.entropy(clean)

    def curvature(self, clean: Tensor, change: Tensor) -> Tensor:
        """Multiply a vector by p (1 − p), where p is the clean prediction.

        Parameters
        ----------
        clean : Tensor of shape (batch, ...)
            The clean logits.
        change : Tensor of shape (batch, ...)
            The vector.

        Returns
        -------
        Tensor of shape (batch, ...)
            The product.
        """
        return self.variances(clean) * change

    def supervised(self, output: Tensor, target: Tensor) -> Tensor:
        """Compute the binary cross-entropy.

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The logits.
        target : Tensor of shape (batch, ...)
            A value from 0 to 1 for each logit.

        Returns
        -------
        Tensor of shape (batch, ...)
            One loss for each logit.
        """
        target = target.reshape_as(output).to(output)
        return F.binary_cross_entropy_with_logits(output, target, reduction="none")

    def decide(self, output: Tensor) -> Tensor:
        """Tell which probabilities are above one half.

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The logits.

        Returns
        -------
        Tensor of shape (batch, ...)
            A boolean for each logit.
        """
        return output > 0

    def entropy(self, output: Tensor) -> Tensor:
        """Compute the entropy of each sigmoid, in nats.

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The logits.

        Returns
        -------
        Tensor of shape (batch, ...)
            One value for each logit.
        """
        # 1 − sigmoid rounds to zero long before sigmoid itself does, so use the smaller side.
        margin = output.abs()
        return F.softplus(-margin) + margin * (-margin).sigmoid()

    def variances(self, output: Tensor) -> Tensor:
        """Compute p (1 − p), which is the Hessian's diagonal and all of it.

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The logits.

        Returns
        -------
        Tensor of shape (batch, ...)
            One value for each logit.
        """
        return output.sigmoid() * (-output).sigmoid()

    def probabilities(self, output: Tensor) -> Tensor:
        """Give the probabilities of "no" and of "yes".

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The logits.

        Returns
        -------
        Tensor of shape (batch, ..., heads, 2)
            Logits of shape (batch, tags) have a head for each tag, and any others have one head.
        """
        # Only in a table of tags is it certain which axis holds the heads.
        heads = output if output.ndim == 2 else output.unsqueeze(-1)
        return torch.stack([-heads, heads], dim=-1).sigmoid()


class SquaredError(Divergence):
    """The squared difference, for regression.

    It takes outputs of any shape, and each number is a prediction of its own. It is what
    `divergence="squared"` names.

    Examples
    --------
    >>> import torch
    >>> from wcp.perturb import SquaredError
    >>> SquaredError()(torch.tensor([1.0, 2.0]), torch.tensor([1.5, 0.0]))
    tensor([0.2500, 4.0000])
    """

    def __call__(self, clean: Tensor, perturbed: Tensor) -> Tensor:
        """Compute (perturbed − clean)² for each number."""
        return (perturbed - clean).square()

    def curvature(self, clean: Tensor, change: Tensor) -> Tensor:
        """Multiply a vector by the second derivative, which is 2 everywhere.

        Parameters
        ----------
        clean : Tensor of shape (batch, ...)
            The clean output, which is not needed.
        change : Tensor of shape (batch, ...)
            The vector.

        Returns
        -------
        Tensor of shape (batch, ...)
            The product.
        """
        return 2 * change

    def supervised(self, output: Tensor, target: Tensor) -> Tensor:
        """Compute the squared error.

        Parameters
        ----------
        output : Tensor of shape (batch, ...)
            The predicted numbers.
        target : Tensor of shape (batch, ...)
            The true numbers, as many as were predicted.

        Returns
        -------
        Tensor of shape (batch, ...)
            One loss for each number, in the shape of `output`.
        """
        return self(target.reshape_as(output), output)


DIVERGENCES: dict[str, type[Divergence]] = {
    "kl": KL,
    "bernoulli": Bernoulli,
    "squared": SquaredError,
}

_BY_PROBLEM_TYPE = {"multi_label_classification": Bernoulli, "regression": SquaredError}


def divergence_for(model: nn.Module) -> Divergence:
    """Choose the divergence that a Hugging Face model's `problem_type` asks for, or else KL."""
    config = getattr(model, "config", None)
    problem_type = getattr(config, "problem_type", None)
    return _BY_PROBLEM_TYPE.get(str(problem_type), KL)()
