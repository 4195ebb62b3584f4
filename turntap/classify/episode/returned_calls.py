"""Compares a reply's calls and their ids with what the next request returns of them."""

from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from xxhash import xxh32_intdigest

from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.episode.comparison import TurnComparison
from turntap.classify.linking.conversation import hash_calls
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.turn.history.call_ids import is_written_by_model, sees_ids
from turntap.classify.turn.history.gaps import names_a_tool
from turntap.classify.turn.history.places import call_place, message_place, quoted
from turntap.classify.turn.rounds import Round, is_partial
from turntap.classify.verdict import NATIVE_CHANNEL, Explanation, Finding, Outcome
from turntap.wire.types import ToolCall

_MAX_ID = 80
_MAX_CALLS = 16


class _Sign(IntEnum):
    """What about a request makes it worth comparing with the previous reply."""

    NONE = 0
    RESULT_WITHOUT_CALL = auto()
    REPLY_WITHOUT_CALL = auto()  # a user message follows, which may be the result
    ID_NOT_MODEL_S = auto()  # not in the form that some models write
    ID_AND_NO_ANSWER = auto()  # as that, and a model that sees ids then gives an empty or a broken reply
    ID_FORM_REFUSED = auto()
    REPEATED_ID_REFUSED = auto()


class CallsSummary(NamedTuple):
    """A reply's structured calls, and those of the request's latest round."""

    calls: int = 0  # a hash, where they are valid
    ids: int = 0  # a hash
    shown_id: str = ""  # the first, if the model sees or writes it
    sign: int = _Sign.NONE
    place: str = ""
    returned_ids: int = 0
    returned_id: str = ""


def _hash_ids(calls: Sequence[ToolCall]) -> int:
    return (
        xxh32_intdigest(" ".join(sorted([call.id for call in calls])).encode())
        if calls and calls[0].id
        else 0
    )


def _summarise(attempt: ClassifiedExchange) -> CallsSummary:
    request, calls = attempt.request, attempt.reply.calls
    if attempt.channel != NATIVE_CHANNEL:
        return CallsSummary()
    first_id = calls[0].id[:_MAX_ID] if calls else ""
    own = (
        hash_calls(calls) & 0xFFFFFFFF if calls and attempt.verdict.valid else 0,
        _hash_ids(calls),
        first_id if is_written_by_model(first_id) or sees_ids(request.model) else "",
    )
    found = attempt.request_history.latest_round
    if found is None or not (sign := _find_sign(attempt, found)):
        return CallsSummary(*own)
    if not found.calls:
        return CallsSummary(*own, sign, message_place(request, found, (found.replies or found.results)[0]))
    first = found.calls[0]
    refused_at = attempt.verdict.where if sign == _Sign.ID_FORM_REFUSED else None
    place = refused_at or call_place(request, found, first, of_id=True)
    return CallsSummary(*own, sign, place, _hash_ids(found.calls), first.id[:_MAX_ID])


def _find_sign(attempt: ClassifiedExchange, found: Round) -> _Sign:
    request, verdict = attempt.request, attempt.verdict
    if not found.calls:
        if is_partial(request) or not (found.results or attempt.reply.calls):
            return _Sign.NONE
        if any(names_a_tool(each.text, request) for each in found.replies):  # the call went back as text
            return _Sign.NONE
        if found.results:
            return _Sign.RESULT_WITHOUT_CALL
        is_named = any(attempt.reply.calls[0].name in each.text for each in found.user_messages)
        return _Sign.NONE if is_named else _Sign.REPLY_WITHOUT_CALL
    if verdict.reason == HistoryReason.CALL_ID_REUSED:
        return _Sign.REPEATED_ID_REFUSED
    if attempt.reply.error:
        is_refused = verdict.reason == HistoryReason.OWN_CALL_ID_REFUSED and any(
            call_place(request, found, call, of_id=True) == verdict.where for call in found.calls[:_MAX_CALLS]
        )
        return _Sign.ID_FORM_REFUSED if is_refused else _Sign.NONE
    if is_written_by_model(found.calls[0].id):
        return _Sign.NONE
    if verdict.outcome in (Outcome.EMPTY, Outcome.MALFORMED_CALL, Outcome.TEXT_CALL):
        return _Sign.ID_AND_NO_ANSWER
    # Most turns end here, with nothing that suggests a model which writes its own ids.
    first = found.calls[0]
    writes_ids = any(is_written_by_model(call.id) for call in attempt.reply.calls[:1])
    may_be_rewritten = writes_ids or first.name in first.id or sees_ids(request.model)
    return _Sign.ID_NOT_MODEL_S if may_be_rewritten else _Sign.NONE


def _detect(before: CallsSummary, now: CallsSummary) -> Iterator[Finding]:
    if not now.sign:
        return
    is_repeat = now.sign == _Sign.REPLY_WITHOUT_CALL and now.calls == before.calls
    if before.calls and (is_repeat or now.sign == _Sign.RESULT_WITHOUT_CALL):
        evidence = f"The previous reply made a call, and the history has none at {now.place}."
        evidence += " The model then made the same call again." if is_repeat else ""
        reason = HistoryReason.CALLS_MISSING_FROM_HISTORY
        yield Finding.new(
            FindingCode.HISTORY_INCOMPLETE, evidence, guess=is_repeat, reason=reason, where=now.place
        )
    if before.shown_id and now.sign in (_Sign.ID_NOT_MODEL_S, _Sign.ID_AND_NO_ANSWER):
        is_own = is_written_by_model(before.shown_id)
        if before.ids != now.returned_ids and (is_own or now.sign == _Sign.ID_AND_NO_ANSWER):
            evidence = (
                f"The server gave the id {quoted(before.shown_id)}, and {now.place} has {quoted(now.returned_id)}. "
                "This model sees ids, and copies their form into its next call."
            )
            reason = HistoryReason.CALL_IDS_REWRITTEN
            yield Finding.new(
                FindingCode.HISTORY_ALTERED, evidence, guess=not is_own, reason=reason, where=now.place
            )


def _explain(before: CallsSummary, now: CallsSummary) -> Explanation | None:
    if not before.ids or now.sign not in (_Sign.ID_FORM_REFUSED, _Sign.REPEATED_ID_REFUSED):
        return None
    is_own = before.ids == now.returned_ids
    if now.sign == _Sign.ID_FORM_REFUSED:
        if is_own:
            return Explanation(
                HistoryReason.OWN_CALL_ID_REFUSED, "The server gave that id itself.", now.place
            )
        return Explanation(HistoryReason.CALL_IDS_REWRITTEN, "The server gave another id.", now.place)
    source = "the server gave in its previous reply" if is_own else "is not the one that the server gave"
    evidence = f"{now.place} has the id {quoted(now.returned_id)}, which {source}."
    return Explanation(
        HistoryReason.CALL_ID_REUSED, evidence, now.place, Blame.STACK if is_own else Blame.HARNESS
    )


def _carry(before: CallsSummary, now: CallsSummary) -> CallsSummary:
    """Keep the last reply's ids through a refusal, as the next request will be refused for them too."""
    return now._replace(ids=before.ids) if now.sign == _Sign.ID_FORM_REFUSED else now


def _is_shown_by_refusal(finding: Finding, _: CallsSummary, after: CallsSummary) -> bool:
    """Withdraw a reused id that the next turn is refused for, so that one fault has one diagnosis."""
    return finding.reason == HistoryReason.CALL_ID_REUSED and after.sign == _Sign.REPEATED_ID_REFUSED


RETURNED_CALLS = TurnComparison(
    summary_type=CallsSummary,
    summarise=_summarise,
    carry=_carry,
    detect=_detect,
    explain=_explain,
    disproves=_is_shown_by_refusal,
)
