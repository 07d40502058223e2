"""A fitted and blended ensemble, which may become the run."""

from typing import NamedTuple

from wcp.ensemble import (
    NETWORK,
    SUPERVISED_BASELINE,
    Blending,
    EnsembleSpec,
    Fit,
    HeldOut,
    Pool,
    fit_blend,
)
from wcp.modalities import Modality


class Candidate(NamedTuple):
    """The outcome of one `EnsembleSpec`. A fit has two if it fine-tunes, and else one.

    Attributes
    ----------
    modality : Modality
        What its inputs are read by.
    fits : dict of str to Fit
        Every learner's, whether or not it is blended.
    held_out : HeldOut
        Their out-of-fold scores.
    base_names : list of str
        The base learners that were weighed against the network.
    blending : Blending
        The weights that they got.
    """

    modality: Modality
    fits: dict[str, Fit]
    held_out: HeldOut
    base_names: list[str]
    blending: Blending


def fit_candidate(
    spec: EnsembleSpec, pool: Pool, modality: Modality, *, safeguard: bool
) -> Candidate:
    """Cross-fit the learners, and blend them. Without the `safeguard` the network stands alone."""
    fits, held_out = spec.fit(pool)
    base_names = []
    if safeguard:
        base_names = [name for name in spec.base_learners if fits[name].model is not None]
    if len(base_names) > 1 and SUPERVISED_BASELINE in base_names:
        base_names.remove(SUPERVISED_BASELINE)  # Beside others it adds nothing but time.
    return Candidate(
        modality=modality,
        fits=fits,
        held_out=held_out,
        base_names=base_names,
        blending=fit_blend(held_out, NETWORK, base_names),
    )
