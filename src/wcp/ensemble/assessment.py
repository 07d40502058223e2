"""What the out-of-fold scores say about the model that ships."""

from collections.abc import Sequence

from wcp.ensemble.blend import NETWORK, SUPERVISED_BASELINE, blended
from wcp.ensemble.held_out import HeldOut
from wcp.ensemble.learner import Scores
from wcp.ensemble.pool import FOLDS
from wcp.uncertainty.error_estimate import SMALLEST_SAMPLE, ErrorSample
from wcp.uncertainty.evidence import LEAST_COVERED, Evidence

_IF_CHOSEN = 0.8  # what a label that `suggest` chose is worth, beside a random one


def gather_evidence(
    held_out: HeldOut, scores: Scores, base_names: Sequence[str] | None, covered: float
) -> Evidence:
    """For the blend with those `scores`. With its `rivals`, it is set against the twin's blend."""
    pool, count = held_out.pool, len(held_out.labels)
    target, unit = pool.target, pool.target.metric.unit
    # No label speaks for the rows of a class that has only its name.
    covered *= (
        1
        - float(
            pool.prior.shares[target.strata(pool.labels[pool.is_pseudo_labeled]).unique()].sum()
        )
        if count
        else 1
    )
    facts: dict = {
        "class_mix": pool.prior.shares.tolist(),
        "covered": covered,
        "metric": target.metric,
    }
    if not count:
        return Evidence(0, **facts)
    errors = {
        name: unit * held_out.error(s.out_of_fold + held_out.logit_adjustment)
        for name, s in held_out.scores.items()
    }
    facts |= {"learner_errors": errors, "network_error": errors[NETWORK]}
    if covered < LEAST_COVERED:
        return Evidence(count, **facts)

    unsettled = None
    if len(scores.final) >= SMALLEST_SAMPLE:
        adjusted = scores.adjusted(held_out.logit_adjustment)
        unsettled = float(target.disagreement(adjusted.by_fold, adjusted.final).mean())
    error, low, high = target.estimate_error(_error_sample(held_out, scores, unsettled or 0))
    # The rows that are unlike the labeled ones may be as wrong as can be.
    worst = target.metric.worst
    high = min(worst, high if covered == 1 else covered * high + (1 - covered) * worst)
    facts |= {"interval": (unit * covered * low, unit * high), "unsettled": unsettled}
    if base_names is not None:
        alone = blended(
            held_out,
            SUPERVISED_BASELINE,
            [name for name in base_names if name != SUPERVISED_BASELINE],
        ).scores
        costs = held_out.logit_adjustment - pool.prior.logit_adjustment
        gain, deviation = held_out.gain(
            scores.out_of_fold + held_out.logit_adjustment, alone.out_of_fold + costs
        )
        facts |= {
            "labels_only_error": unit * min(worst, max(0, error + gain)),
            "gain_standard_error": unit * deviation,
        }
    return Evidence(count, error=unit * error, **facts)


def _error_sample(held_out: HeldOut, scores: Scores, instability: float) -> ErrorSample:
    pool = held_out.pool
    strata = pool.target.strata(pool.labels)
    share_of_stratum = 1 / strata[pool.labeled].bincount()[strata[pool.validation]]
    return ErrorSample(
        out_of_fold=scores.out_of_fold,
        errors=held_out.errors(scores.out_of_fold + held_out.logit_adjustment),
        random_weights=held_out.worth(0),
        all_weights=held_out.worth(_IF_CHOSEN),
        any_drawn=bool(pool.drawn.any()),
        excess_held_out=(share_of_stratum - 1 / FOLDS).clamp_min(0),
        pool_scores=scores.final,
        copies=pool.copies,
        logit_adjustment=held_out.logit_adjustment,
        prior=pool.prior,
        instability=instability,
    )
