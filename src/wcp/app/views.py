"""What the page shows, as plain data. Users' text stays text: the page never reads it as HTML."""

from typing import Any

from wcp.app.rows import RowDisplay
from wcp.app.session import Session
from wcp.data.parsing.labels import Origin

# There is one offer for each digit key.
_OFFERS = 9
_MAX_TEXT_LENGTH = 100_000


def describe_state(session: Session) -> dict[str, Any]:
    """Give what the page shows above and below every view."""
    annotations = session.annotations
    refit = session.refit
    progress = session.progress
    return {
        "widget": annotations.syntax.widget,
        "classes": list(annotations.class_counts().items()),
        "labels": len(annotations.all_labels()),
        "rows": len(annotations.X),
        "progress": progress._asdict() if progress else None,
        "problem": session.problem,
        "training": session.fitting.locked(),
        "precision": session.precision,
        "verdict": f"{refit.evidence.describe_error()} {refit.evidence.advice()}" if refit else "",
        "acceptance": _describe_acceptance(session),
        "history": [point._asdict() for point in session.history],
    }


def _describe_acceptance(session: Session) -> str:
    """Say what the audit promises, or else what the model expects and what the audit lacks."""
    refit = session.refit
    if refit is None:
        return ""
    certificate = session.certificate
    aim = session.precision_text
    if session.is_certified:
        basis = f"by an audit of {certificate.rows:,} rows"
        if refit.target.has_confidence:
            share = refit.accepted_share(certificate.threshold, session.annotations)
            return (
                f"{share:.0%} of the rest can be accepted, at least {aim} of them right, {basis}."
            )
        margin = refit.evidence.format_error(certificate.threshold)
        return f"At least {aim} of the predictions are within {margin}, {basis}."

    shortfall = certificate.shortfall(session.precision) if certificate.rows else ""
    if not refit.target.has_confidence or refit.evidence.error is None:
        return shortfall
    expectation = f"The model expects {aim} precision on {session.expected_share:.0%} of the rows."
    return f"{expectation} {shortfall or 'No audit has checked it yet.'}"


def describe_question(session: Session, display: RowDisplay) -> dict[str, Any] | None:
    """Give the row to label now, with the proxy model's guess and the names to offer."""
    question = session.question()
    if question is None:
        return None
    item = display.describe(question.row, _MAX_TEXT_LENGTH)
    item["guess"] = None
    item["offers"] = []
    proxy = session.proxy_prediction
    # A guess would sway the answers by which the model is judged.
    if question.origin != Origin.SUGGESTED:
        return item
    if proxy is not None and proxy.target is not None and question.row in proxy.rows:
        predictions = proxy.predictions[proxy.rows == question.row]
        item["guess"] = session.annotations.syntax.shown(proxy.target.cells(predictions)[0])
        item["offers"] = proxy.target.ranked_names(predictions[0])[:_OFFERS]
    return item
