"""The one solver of ridge regression, for any kernel."""

import torch
from torch import Tensor


class RidgeSolution:
    """A weighted ridge regression in its dual form, solved in double precision.

    Parameters
    ----------
    gram : Tensor of shape (rows, rows)
        The kernel between the training rows.
    targets : Tensor of shape (rows, outputs)
        What to fit, with any bias taken off.
    penalty : float or Tensor
        The factor on the squared norm. For a Gaussian process it is the variance of the noise.
    weights : Tensor of shape (rows,)
        The factor on each row's squared error.

    Attributes
    ----------
    coefficients : Tensor of shape (rows, outputs)
        A new row's kernel with the training rows, times these, is its prediction.
    """

    def __init__(
        self, gram: Tensor, targets: Tensor, *, penalty: float | Tensor, weights: Tensor
    ) -> None:
        self._factors, self._pivots = torch.linalg.lu_factor(
            gram.double() + (penalty / weights).diag()
        )
        self.coefficients = self._solve(targets.double())

    def leave_one_out_residuals(self) -> Tensor:
        """Give each row's target less its prediction by all the other rows, in closed form."""
        inverse = self._solve(torch.eye(len(self.coefficients), dtype=torch.float64))
        return self.coefficients / inverse.diagonal()[:, None]

    def _solve(self, right_side: Tensor) -> Tensor:
        return torch.linalg.lu_solve(self._factors, self._pivots, right_side)
