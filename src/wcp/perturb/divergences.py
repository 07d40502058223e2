"""How far two outputs of a model are apart: the ℓ of the WCP paper's equation 1."""

from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Divergence(ABC):
    """A family of output distributions. Each method gives one value per prediction."""

    def arrange(self, output: Tensor, input_shape: torch.Size) -> Tensor:
        """The model's output in the layout that the other methods take."""
        return output

    @abstractmethod
    def __call__(self, clean: Tensor, perturbed: Tensor) -> Tensor:
        """The divergence of `perturbed` from `clean`."""

    @abstractmethod
    def curvature(self, clean: Tensor, change: Tensor) -> Tensor:
        """The divergence's Hessian at `perturbed = clean`, times `change`."""

    @abstractmethod
    def supervised(self, output: Tensor, target: Tensor) -> Tensor:
        """The loss against known targets."""

    def decide(self, output: Tensor) -> Tensor:
        """The targets that the model itself would give."""
        raise ValueError("Regression needs targets: call the loss as loss(model, x, y).")

    def entropy(self, output: Tensor) -> Tensor | None:
        """The entropy of each prediction, or None if the output does not set it."""
        return None

    def variances(self, output: Tensor) -> Tensor | None:
        """A diagonal that stands in for the Hessian; None if the divergence has a unit."""
        return None


class OverClasses(Divergence):
    """A family whose predictions are chances of classes, so that a loss can steer by them."""

    @abstractmethod
    def entropy(self, output: Tensor) -> Tensor: ...

    @abstractmethod
    def chances(self, output: Tensor) -> Tensor:
        """Laid out as [..., head, class], where each head's classes exclude each other."""


def _log_softmax(logits: Tensor) -> Tensor:
    # A class ruled out with -inf would otherwise give 0 × inf.
    return logits.log_softmax(-1).clamp_min(torch.finfo(logits.dtype).min)


class KL(OverClasses):
    """Kullback–Leibler divergence between softmax outputs, per example, pixel or token.

    `class_dim` is the output's axis of classes. It is needed only for an output with three
    axes whose shape does not tell whether the classes come second or last.
    """

    def __init__(self, class_dim: int | None = None) -> None:
        self.class_dim = class_dim

    def arrange(self, output: Tensor, input_shape: torch.Size) -> Tensor:
        if output.ndim > 1:
            output = output.movedim(self._class_dim(output.shape, input_shape), -1)
        if output.ndim < 2 or output.shape[-1] < 2:
            raise ValueError(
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
            raise ValueError(
                f"An output of shape {tuple(shape)} could hold its classes on axis 1 or 2. "
                "Say which, as in divergence=wcp.KL(class_dim=2)."
            )
        return 2 if positions_second else 1

    def __call__(self, clean: Tensor, perturbed: Tensor) -> Tensor:
        log_p = _log_softmax(clean)
        return (log_p.exp() * (log_p - _log_softmax(perturbed))).sum(-1)

    def curvature(self, clean: Tensor, change: Tensor) -> Tensor:
        p = clean.softmax(-1)
        return p * (change - (p * change).sum(-1, keepdim=True))

    def supervised(self, output: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(output.movedim(-1, 1), target, reduction="none")

    def decide(self, output: Tensor) -> Tensor:
        return output.argmax(-1)

    def entropy(self, output: Tensor) -> Tensor:
        # The logarithm's share of the gradient is Σ dp = 0. Left in, its rounding error
        # would drown the gradient of a confident prediction.
        return -(output.softmax(-1) * _log_softmax(output.detach())).sum(-1)

    def variances(self, output: Tensor) -> Tensor:
        return output.softmax(-1)  # exact for gradients, which sum to zero over the classes

    def chances(self, output: Tensor) -> Tensor:
        return output.softmax(-1).unsqueeze(-2)


class Bernoulli(OverClasses):
    """Kullback–Leibler divergence between sigmoid outputs, given as logits."""

    def __call__(self, clean: Tensor, perturbed: Tensor) -> Tensor:
        return self.supervised(perturbed, clean.sigmoid()) - self.entropy(clean)

    def curvature(self, clean: Tensor, change: Tensor) -> Tensor:
        return self.variances(clean) * change

    def supervised(self, output: Tensor, target: Tensor) -> Tensor:
        target = target.reshape_as(output).to(output)
        return F.binary_cross_entropy_with_logits(output, target, reduction="none")

    def decide(self, output: Tensor) -> Tensor:
        return output > 0

    def entropy(self, output: Tensor) -> Tensor:
        margin = output.abs()  # 1 − sigmoid rounds to zero long before sigmoid itself does
        return F.softplus(-margin) + margin * (-margin).sigmoid()

    def variances(self, output: Tensor) -> Tensor:
        return output.sigmoid() * (-output).sigmoid()

    def chances(self, output: Tensor) -> Tensor:
        # Only in a table of tags is it certain which axis holds the heads.
        heads = output if output.ndim == 2 else output.unsqueeze(-1)
        return torch.stack([-heads, heads], -1).sigmoid()


class SquaredError(Divergence):
    """Squared difference, for regression."""

    def __call__(self, clean: Tensor, perturbed: Tensor) -> Tensor:
        return (perturbed - clean).square()

    def curvature(self, clean: Tensor, change: Tensor) -> Tensor:
        return 2 * change

    def supervised(self, output: Tensor, target: Tensor) -> Tensor:
        return self(target.reshape_as(output), output)


DIVERGENCES: dict[str, type[Divergence]] = {
    "kl": KL,
    "bernoulli": Bernoulli,
    "squared": SquaredError,
}

_BY_PROBLEM_TYPE = {"multi_label_classification": Bernoulli, "regression": SquaredError}


def divergence_for(model: nn.Module) -> Divergence:
    """Choose the divergence that a Hugging Face model's `problem_type` asks for, or else KL."""
    problem_type = getattr(getattr(model, "config", None), "problem_type", None)
    return _BY_PROBLEM_TYPE.get(str(problem_type), KL)()
