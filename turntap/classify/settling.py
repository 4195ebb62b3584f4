"""Says for how long a turn's verdict may still change. A counter or a trace cannot be corrected afterwards."""

from collections.abc import Iterable
from typing import NamedTuple

from turntap.classify.catalogue import FindingCode
from turntap.classify.classified_turn import ClassifiedTurn, retry_window
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.verdict import ANSWERED

LOOKUP_WAIT = 15.0  # seconds. A look-up may ask twice, and each time gives up after 5.
LONGEST_RETRY = 1800.0  # seconds for which a request in flight is awaited
_SDK_FIRST_BACKOFF, _SDK_LONGEST_BACKOFF = 1.0, 10.0  # a little above the openai and anthropic SDKs' own
# A reply that was cut is often asked for again. The next turn may withdraw the others: see `TurnComparison.disproves`.
_OPEN_FINDINGS = {
    FindingCode.CUT_BY_MAX_TOKENS,
    FindingCode.LOOP,
    FindingCode.TOOL_KEEPS_FAILING,
    FindingCode.CALL_NOT_IN_PROMPTED_FORMAT,
}


class SettlingFacts(NamedTuple):
    """What is known of a turn besides its verdict. All but `continued` are about its last attempt."""

    continued: bool
    started: float
    ended: float
    gap: float  # the wait before it
    retry_count: int | None  # from an SDK's header
    sent_again: bool  # by --repair
    awaits_lookup: bool
    awaits_silence: bool  # as `turn_verdict.is_waiting` found


class UnfinishedRequest(NamedTuple):
    run: str
    started: float
    is_sdk_retry: bool
    lookup: str | None = None


def settles_at(turn: ClassifiedTurn, facts: SettlingFacts, in_flight: Iterable[UnfinishedRequest]) -> float:
    """Return the time after which the verdict is final, if no other request ends before then."""
    for_lookup = facts.ended + LOOKUP_WAIT if facts.awaits_lookup else 0.0
    if facts.continued:
        return for_lookup
    if facts.sent_again or facts.awaits_silence or _invites_more(turn):
        until, only_sdk_retries = facts.ended + retry_window(facts.gap), False
    elif facts.retry_count is not None:  # the SDK may have given up just as the reply left us
        backoff = min(_SDK_FIRST_BACKOFF * 2 ** min(facts.retry_count, 4), _SDK_LONGEST_BACKOFF)
        until, only_sdk_retries = facts.ended + backoff, True
    else:
        return for_lookup
    may_be_retried = any(
        each.run == turn.run
        and facts.started < each.started <= until
        and (each.is_sdk_retry or not only_sdk_retries)
        for each in in_flight
    )
    return max(for_lookup, until + LONGEST_RETRY if may_be_retried else until)


def _invites_more(turn: ClassifiedTurn) -> bool:
    return turn.attempt_outcomes[-1] not in ANSWERED or any(
        each.code in _OPEN_FINDINGS or each.reason == HistoryReason.CALL_ID_REUSED for each in turn.findings
    )
