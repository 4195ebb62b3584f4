"""Detects reasoning that does not get back to the model within a task: it is dropped, or sent in the wrong field."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from turntap.classify.catalogue import FindingCode
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.history.places import body_entries
from turntap.classify.turn.rounds import Round, is_partial, repeats_a_call
from turntap.classify.verdict import Finding, Outcome
from turntap.wire.dialects.reader import split_thinking
from turntap.wire.json_values import as_objects
from turntap.wire.types import REASONING_FIELDS, Request, ToolCall, format_path

# The first were trained to go on from their earlier reasoning. The templates of the second never show it.
_NEEDS_REASONING = re.compile(
    r"minimax.?m[2-9]|kimi.?k(?:2.?thinking|2\.[5-9]|[3-9])|glm.?(?:4\.[5-9]|[5-9])|deepseek.?v(?:3\.2|[4-9])"
    r"|gpt.?oss|qwen.?3\.[5-9]|gemma.?4(?!b)"
)
_IGNORES_REASONING = re.compile(r"deepseek.?r1|qwq|qwen[\d.]*.?coder")
_OTHER_FIELDS = ("reasoning_details", "thinking_blocks")  # OpenRouter's and LiteLLM's
_BLOCK_TYPES = ("reasoning", "thinking", "redacted_thinking")


class SentReasoning(NamedTuple):
    """A field of an assistant message that holds reasoning."""

    field: str
    place: str


@lru_cache(maxsize=64)
def _family_needs_reasoning(model: str) -> bool | None:
    return False if _IGNORES_REASONING.search(model) else bool(_NEEDS_REASONING.search(model)) or None


def needs_reasoning(model: str) -> bool | None:
    """Return whether the model needs its reasoning back, or None if its name does not tell."""
    return _family_needs_reasoning(model[:200].lower())


def stumbles(outcome: Outcome, calls: Sequence[ToolCall], found: Round) -> bool:
    """Return whether a reply looks as if the model lost its way: it is empty, or repeats the round's call."""
    return outcome is Outcome.EMPTY or repeats_a_call(calls, found.calls)


def find_reasoning_fields(request: Request, found: Round) -> list[SentReasoning]:
    """Return the fields that hold a round's reasoning. The APIs with blocks or items have no such field."""
    return [
        SentReasoning(field, format_path((*path, field)))
        for path, entry in body_entries(request, found)
        for field in REASONING_FIELDS
        if entry.get(field)
    ]


def has_reasoning(request: Request, found: Round) -> bool:
    """Return whether a round holds reasoning in any form, be it encrypted, in the text or kept by the server."""
    if any(
        reply.reasoning or (reply.text and split_thinking(reply.text)[0].strip()) for reply in found.replies
    ):
        return True
    for _, entry in body_entries(request, found):
        if any(map(entry.get, _OTHER_FIELDS)):
            return True
        for part in (entry, *as_objects(entry.get("content"))):
            if part.get("type") in _BLOCK_TYPES:
                return True
    return is_partial(request)


def detect_ignored_field(answer: Answer) -> Finding | None:
    """Detect reasoning that is only in fields which this version of the stack is known not to read."""
    sent, profile = answer.sent, answer.profile
    found = answer.history.latest_round
    if not (profile and found and found.is_mid_task and any(reply.reasoning for reply in found.replies)):
        return None
    is_needed = needs_reasoning(sent.model)
    if not is_needed and (is_needed is False or not stumbles(answer.outcome, answer.calls, found)):
        return None  # common harnesses do this on every turn, and most tasks end well
    ignored = {
        rule.field: rule
        for rule in profile.ignores_reasoning
        if rule.applies_to(sent.api, answer.stack.version)
    }
    fields = find_reasoning_fields(sent, found)
    if not fields or any(each.field not in ignored for each in fields):
        return None
    field, place = fields[0]
    server = " ".join(filter(None, (answer.stack.name, answer.stack.version)))
    evidence = f"The reasoning is at {place}. {server} ignores `{field}` there, and reads `{ignored[field].instead}`."
    return Finding.new(
        FindingCode.HISTORY_ALTERED,
        evidence,
        guess=not is_needed,
        reason=HistoryReason.REASONING_WRONG_FIELD,
        where=place,
    )
