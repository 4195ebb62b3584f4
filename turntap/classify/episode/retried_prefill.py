"""Explains a turn whose client hung up again and again before the first token. No user is that regular."""

from collections.abc import Sequence
from typing import NamedTuple

from turntap.classify.catalogue import Cause
from turntap.classify.episode.comparison import TurnComparison
from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.turn.slow_prefill import describe_slow_prefill, unread_prompt_tokens
from turntap.classify.verdict import Explanation, Outcome

_MIN_TIMEOUTS = 3


class SilenceSummary(NamedTuple):
    """A hang-up that came too soon to be explained by itself."""

    prompt_tokens: int  # 0 for any other attempt


def _summarise(attempt: ClassifiedExchange) -> SilenceSummary:
    verdict = attempt.verdict
    if verdict.cause != Cause.CLIENT_TIMEOUT or verdict.reason:
        return SilenceSummary(0)
    return SilenceSummary(unread_prompt_tokens(attempt.sent, attempt.reply, verdict.stack))


def _explain_retries(last: SilenceSummary, outcomes: Sequence[str]) -> Explanation | None:
    if not last.prompt_tokens or outcomes.count(Outcome.TIMEOUT) < _MIN_TIMEOUTS:
        return None
    return describe_slow_prefill(last.prompt_tokens, "in that time")


RETRIED_PREFILL = TurnComparison(
    summary_type=SilenceSummary, summarise=_summarise, explain_retries=_explain_retries
)
