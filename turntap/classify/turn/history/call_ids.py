"""Detects a reply that gives a call an id which another call has, where that matters.

Most models never see an id, and a harness that has sent every result back has coped. So a server that only
counts from `call_0` in each reply is left alone, unless something may look a result up by its id.
"""

import re

from turntap.classify.catalogue import FindingCode
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.history.places import call_place, quoted
from turntap.classify.turn.rounds import rounds_latest_first
from turntap.classify.verdict import Finding
from turntap.wire.types import Api, Request, ToolCall

_NAME_AND_NUMBER = re.compile(r"[\w.-]{1,200}:\d{1,6}")  # functions.read:0, which the model itself writes
_MODELS_THAT_SEE_IDS = re.compile(r"kimi|mi[sx]tral|(?:mini|magi|dev|code)stral", re.IGNORECASE)
_MIN_RANDOM_ID = 20  # an id this long was meant to be unique, so harnesses take a second one for a repeat
_COUNTER = re.compile(r"\D{0,19}\d{1,3}")
_ROUNDS_SEARCHED = 4  # a server that reuses ids does so at once


def is_written_by_model(call_id: str) -> bool:
    return ":" in call_id and bool(_NAME_AND_NUMBER.fullmatch(call_id))


def sees_ids(model: str) -> bool:
    """Return whether the model's chat template shows it the ids of calls."""
    return bool(_MODELS_THAT_SEE_IDS.search(model[:200]))


def detect_reused_id(answer: Answer) -> Finding | None:
    calls = answer.reply.calls
    if not calls:
        return None
    by_id: dict[str, ToolCall] = {}
    for call in calls:
        if call.id and _differ(by_id.setdefault(call.id, call), call):
            evidence = (
                f"Two different calls in the reply have the id {quoted(call.id)}, and so will their results."
            )
            return Finding.new(FindingCode.HISTORY_ALTERED, evidence, reason=HistoryReason.CALL_ID_REUSED)
    sent = answer.sent
    for _, found in zip(range(_ROUNDS_SEARCHED), rounds_latest_first(sent), strict=False):
        for earlier in found.calls:
            later = by_id.get(earlier.id)
            if later is None or not _differ(earlier, later):
                continue
            is_certain = _matters(earlier.id, sent.model)
            if not (is_certain or _may_matter(earlier, later, sent)):
                continue
            place = call_place(sent, found, earlier, of_id=True)
            evidence = (
                f"The reply's call of {quoted(later.name)} has the id {quoted(earlier.id)}. So does a different "
                f"call, of {quoted(earlier.name)}, at {place}."
            )
            reason = HistoryReason.CALL_ID_REUSED
            return Finding.new(
                FindingCode.HISTORY_ALTERED, evidence, guess=not is_certain, reason=reason, where=place
            )
    return None


def _differ(call: ToolCall, other: ToolCall) -> bool:
    return call.name != other.name or call.arguments != other.arguments


def _matters(call_id: str, model: str) -> bool:
    return len(call_id) >= _MIN_RANDOM_ID or is_written_by_model(call_id) or sees_ids(model)


def _may_matter(earlier: ToolCall, later: ToolCall, sent: Request) -> bool:
    if sent.api in (Api.MESSAGES, Api.RESPONSES):  # their clients count on ids that are unique
        return True
    # Some servers and templates find a result's tool by its id, and would name the wrong one.
    names_wrong_tool = sent.api is Api.CHAT and earlier.name != later.name
    return names_wrong_tool or not _COUNTER.fullmatch(earlier.id)
