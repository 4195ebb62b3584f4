"""Finds the reason behind a failed attempt's cause. To add one, list its function in `EXPLAINERS`."""

from collections.abc import Callable

from turntap.classify.turn.context_cut import explain_missing_user_message
from turntap.classify.turn.failures import FailedAttempt
from turntap.classify.turn.refusals.explain import explain_refusal
from turntap.classify.turn.refusals.history import explain_history_refusal
from turntap.classify.turn.slow_prefill import explain_slow_prefill
from turntap.classify.verdict import Explanation

EXPLAINERS: tuple[Callable[[FailedAttempt], Explanation | None], ...] = (  # the first that answers decides
    explain_missing_user_message,
    explain_history_refusal,
    explain_refusal,  # after it: a call or a result that is missing also puts the roles out of order
    explain_slow_prefill,
)


def explain_failure(attempt: FailedAttempt) -> Explanation | None:
    return next(filter(None, (explain(attempt) for explain in EXPLAINERS)), None)
