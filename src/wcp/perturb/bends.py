"""Smoothness for regression. A number should have a slope, so only its bends are penalised."""

from functools import partial

import torch
from torch import Tensor

from wcp.perturb.base import Terms
from wcp.perturb.call import Call
from wcp.perturb.spaces import Perturbation

BEND_WEIGHT = 10.0


def bend_terms(call: Call, clean: Tensor, step: Perturbation) -> Terms:
    """Penalise the second difference of the output along `step`.

    The passes at −`step` and at 0 give their parts of the gradient here, and the caller's pass at
    +`step` gives the rest. All share one dropout mask, or a bend would be lost in the noise.
    """

    def bend(behind: Tensor, middle: Tensor, ahead: Tensor) -> Tensor:
        return BEND_WEIGHT * call.mean(call.divergence(middle, (behind + ahead) / 2))

    with torch.no_grad(), call.run(step, same_dropout=True) as output:
        ahead = output
    with call.run(step.scaled(-1), same_dropout=True) as output:
        behind = output.detach()
        call.accumulate(bend(output, call.clean_output, ahead), output)
    call.accumulate(bend(behind, clean, ahead), clean)
    bend_at = partial(bend, behind, call.clean_output)
    return lambda moved: {"bend": bend_at(moved)}
