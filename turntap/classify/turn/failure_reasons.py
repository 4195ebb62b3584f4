"""Finds the reason behind a failed attempt's cause. To add one, list its function in `EXPLAINERS`."""

from collections.abc import Callable

from turntap.classify.turn.context_cut import explain_missing_user_message
from turntap.classify.turn.failures import FailedAttempt
from turntap.classify.turn.refusals.explain import explain_refusal
from turntap.classify.turn.refusals.history import explain_history_refusal
from turntap.classify.turn.slow_prefill import explain_slow_prefill
from turntap.classify.verdict import Explanation


def _explain_refused_request(attempt: FailedAttempt) -> Explanation | None:
    """Explain a refusal. What a channel sent has a place only if the harness's request has the fault too."""
    found = _find_refused_part(attempt)
    if not (found and found.where) or attempt.exchange.sent_body is None:
        return found
    own = _find_refused_part(attempt._replace(sent=attempt.request))
    if own and own.reason == found.reason:
        return own
    return found._replace(where=None, evidence=f"In the request as turntap rewrote it: {found.evidence}")


def _find_refused_part(attempt: FailedAttempt) -> Explanation | None:
    # In this order, as a call or a result that is missing also puts the roles out of order.
    return explain_history_refusal(attempt) or explain_refusal(attempt)


EXPLAINERS: tuple[Callable[[FailedAttempt], Explanation | None], ...] = (  # the first that answers decides
    explain_missing_user_message,
    _explain_refused_request,
    explain_slow_prefill,
)


def explain_failure(attempt: FailedAttempt) -> Explanation | None:
    return next(filter(None, (explain(attempt) for explain in EXPLAINERS)), None)
