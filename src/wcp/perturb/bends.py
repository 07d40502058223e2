"""The objective for regression. A number should have a slope, so only its bends are penalised.

A bend is a second difference: (f(x) − (f(x + r) + f(x − r)) / 2)² for a step r.
"""

from dataclasses import replace

import torch
from torch import Tensor

from wcp.perturb.adversary import Adversary
from wcp.perturb.base import Terms, WorstCase
from wcp.perturb.call import Call
from wcp.perturb.clean_pass import CleanPass
from wcp.perturb.searches import RandomSearch, SharedSearch
from wcp.perturb.spaces import Perturbation, Sizes

BEND_WEIGHT = 10.0


def find_bend(
    call: Call, output: Tensor, *, adversary: Adversary, default_sizes: Sizes, updates_state: bool
) -> WorstCase:
    """Choose a step from the clean `output`, and penalise the second difference along it."""
    if isinstance(adversary.search, SharedSearch):
        # It would find the steepest direction, in which a number most needs its bends.
        adversary = replace(adversary, search=RandomSearch())
    clean = CleanPass(
        call=call,
        output=output,
        sizes=adversary.sizes(default_sizes),
        drop_layers=adversary.drop_layers,
        keep_graph=True,
        entropy_cotangent=None,
        updates_state=updates_state,
    )
    step = adversary.perturb(clean)
    return WorstCase(
        call=call,
        perturbation=step,
        terms=_bend_terms(call, output, step),
        share_dropout=True,
        metrics=clean.size_metrics(step),
    )


def _bend_terms(call: Call, clean: Tensor, step: Perturbation) -> Terms:
    """Collect the gradient at −`step` and at 0, and leave the rest to the pass at +`step`.

    All passes share one dropout mask, or a bend would be lost in the noise.
    """

    def bend(behind: Tensor, middle: Tensor, ahead: Tensor) -> Tensor:
        return BEND_WEIGHT * call.mean(call.divergence(middle, (behind + ahead) / 2))

    with torch.no_grad(), call.run(step, same_dropout=True) as output:
        ahead = output
    with call.run(step.scaled(-1), same_dropout=True) as output:
        behind = output.detach()
        call.accumulate(bend(output, call.clean_output, ahead), output)
    call.accumulate(bend(behind, clean, ahead), clean)
    return lambda perturbed: {"bend": bend(behind, call.clean_output, perturbed)}
