"""What the out-of-fold scores say about the final model."""

from collections.abc import Sequence
from dataclasses import replace

from wcp.ensemble.blend import NETWORK, SUPERVISED_BASELINE, fit_blend
from wcp.ensemble.held_out import Gain, HeldOut
from wcp.ensemble.learner import Scores
from wcp.ensemble.pool import FOLDS, Pool
from wcp.uncertainty.error_estimate import SMALLEST_SAMPLE, ErrorSample
from wcp.uncertainty.evidence import LEAST_COVERED, Evidence

# A label that `suggest` chose has this weight in the estimate of the error, and a random one 1.
_CHOSEN_WEIGHT = 0.8


def gather_evidence(
    held_out: HeldOut, scores: Scores, base_names: Sequence[str] | None, covered: float
) -> Evidence:
    """Estimate a blend's error, as far as the held-out labels allow.

    Parameters
    ----------
    held_out : HeldOut
        Every learner's scores.
    scores : Scores
        The blend's.
    base_names : sequence of str or None
        The base learners in the blend. It is compared with a blend of those and the supervised
        baseline. None leaves that comparison out.
    covered : float
        The share of the pool that is like the labeled rows.
    """
    pool = held_out.pool
    metric = pool.target.metric
    evidence = Evidence(
        held_out=len(held_out.labels),
        class_mix=pool.prior.shares.tolist(),
        covered=covered,
        metric=metric,
    )
    if not len(held_out.labels):
        return evidence

    covered *= 1 - _share_without_labels(pool)
    learner_errors = {
        name: metric.unit * held_out.error(each.out_of_fold + held_out.logit_adjustment)
        for name, each in held_out.scores.items()
    }
    evidence = replace(
        evidence,
        covered=covered,
        learner_errors=learner_errors,
        network_error=learner_errors[NETWORK],
    )
    if covered < LEAST_COVERED:
        return evidence

    instability = _instability(held_out, scores)
    error, low, high = pool.target.estimate_error(_error_sample(held_out, scores, instability or 0))
    if covered < 1:  # The rows that are unlike the labeled ones may be as wrong as can be.
        high = covered * high + (1 - covered) * metric.worst
    evidence = replace(
        evidence,
        error=metric.unit * error,
        interval=(metric.unit * covered * low, metric.unit * min(metric.worst, high)),
        unsettled=instability,
    )
    if base_names is None:
        return evidence

    gain = _gain_over_labels_alone(held_out, scores, base_names)
    return replace(
        evidence,
        labels_only_error=metric.unit * min(metric.worst, max(0, error + gain.mean)),
        gain_standard_error=metric.unit * gain.standard_error,
    )


def _share_without_labels(pool: Pool) -> float:
    """Give the pool's share of the classes that have only a name. No label speaks for them."""
    strata = pool.target.strata(pool.labels[pool.is_pseudo_labeled]).unique()
    return float(pool.prior.shares[strata].sum())


def _instability(held_out: HeldOut, scores: Scores) -> float | None:
    """Give the share of decisions that change without a fold's labels, if the sample can tell."""
    if len(scores.final) < SMALLEST_SAMPLE:
        return None
    adjusted = scores.adjusted(held_out.logit_adjustment)
    return float(held_out.pool.target.disagreement(adjusted.by_fold, adjusted.final).mean())


def _gain_over_labels_alone(held_out: HeldOut, scores: Scores, base_names: Sequence[str]) -> Gain:
    others = [name for name in base_names if name != SUPERVISED_BASELINE]
    baseline = fit_blend(held_out, SUPERVISED_BASELINE, others).scores
    # The baseline gets the user's class weights, but not the prior, which comes from the pool.
    class_weight_bias = held_out.logit_adjustment - held_out.pool.prior.logit_adjustment
    return held_out.gain(
        ours=scores.out_of_fold + held_out.logit_adjustment,
        theirs=baseline.out_of_fold + class_weight_bias,
    )


def _error_sample(held_out: HeldOut, scores: Scores, instability: float) -> ErrorSample:
    pool = held_out.pool
    strata = pool.target.strata(pool.labels)
    share_of_stratum = 1 / strata[pool.labeled].bincount()[strata[pool.validation]]
    return ErrorSample(
        out_of_fold=scores.out_of_fold,
        errors=held_out.errors(scores.out_of_fold + held_out.logit_adjustment),
        random_weights=held_out.label_weights(chosen_weight=0),
        all_weights=held_out.label_weights(chosen_weight=_CHOSEN_WEIGHT),
        any_drawn=bool(pool.drawn.any()),
        excess_held_out=(share_of_stratum - 1 / FOLDS).clamp_min(0),
        pool_scores=scores.final,
        copies=pool.copies,
        logit_adjustment=held_out.logit_adjustment,
        prior=pool.prior,
        instability=instability,
    )
