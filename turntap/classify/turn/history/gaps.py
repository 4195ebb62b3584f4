"""Detects a history whose latest round has a result without its call, or a call without its result."""

import re

from turntap.classify.catalogue import FindingCode
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.history.places import call_place, message_entry, message_place, quoted
from turntap.classify.turn.rounds import Round, is_partial, repeats_a_call
from turntap.classify.verdict import Explanation, Finding
from turntap.text import counted
from turntap.wire.json_values import as_text
from turntap.wire.types import Message, Request, ToolCall

_CONTINUE = re.compile(r"\W*+(?:(?:please )?(?:continue|go on|proceed|keep going)\W*+)?", re.IGNORECASE)
_MAX_CONTINUE = 40
_MAX_SEARCHED = 20_000_000  # characters, counted once for each tool


def detect_history_incomplete(answer: Answer) -> Finding | None:
    sent = answer.sent
    found = answer.history.latest_round
    if found is None or len(found.calls) == len(found.results):
        return None
    gap = _find_missing_call(sent, found) or _find_missing_result(answer, found)
    if gap is None:
        return None
    return Finding.new(
        FindingCode.HISTORY_INCOMPLETE, gap.evidence, guess=gap.guess, reason=gap.reason, where=gap.where
    )


def _find_missing_call(sent: Request, found: Round) -> Explanation | None:
    result = found.unmatched_result()
    if result is None or len(found.results) < len(found.calls) or not sent.tools or is_partial(sent):
        return None
    if found.calls:
        is_missing = all(call.id for call in found.calls)
    elif not found.replies:  # with no id, the harness may have run a tool of its own accord
        is_missing = bool(result.call_id) and _follows_question(sent, result)
    else:
        # A harness that reads calls from the text leaves them there.
        text = "".join(reply.text for reply in found.replies)
        is_missing = not text.strip() or bool(result.call_id and not names_a_tool(text, sent))
    return describe_missing_call(sent, found, result) if is_missing else None


def _follows_question(sent: Request, result: Message) -> bool:
    """Return whether a user speaks before this result. If not, the history was trimmed just there."""
    return (
        next(message for message in sent.messages if message.role == "user" or message is result)
        is not result
    )


def names_a_tool(text: str, request: Request) -> bool:
    """Return whether a text has a tool's name. One that would take too long to search is taken to."""
    is_too_long = len(text) * len(request.tools) > _MAX_SEARCHED
    return is_too_long or any(tool.name in text for tool in request.tools)


def _find_missing_result(answer: Answer, found: Round) -> Explanation | None:
    sent, unanswered = answer.sent, found.unanswered_calls()
    if not unanswered or sent.body.get("continue_final_message") is True:
        return None
    # It may hold the result, or the user's refusal.
    if not all(map(_only_says_continue, found.user_messages)):
        return None
    gap = describe_missing_result(sent, found, unanswered[0])
    if all(result.call_id for result in found.results):
        return gap
    names = _named_tools(sent, found)
    if call := next((call for call in found.calls if names and call.name not in names), None):
        return describe_missing_result(sent, found, call)
    # One message with no id may hold several results.
    return gap._replace(guess=True) if repeats_a_call(answer.calls, unanswered) else None


def _named_tools(sent: Request, found: Round) -> set[str]:
    """Return the tools that a round's results name, or none unless each names one that was called."""
    after = found.start + len(found.replies)
    positions = (at for at in range(after, len(sent.messages)) if sent.messages[at].role == "tool")
    entries = (message_entry(sent, at) for at in positions)
    names = {as_text(entry.get("tool_name") or entry.get("name")) for entry in entries}
    return names if names <= {call.name for call in found.calls} else set()


def _only_says_continue(message: Message) -> bool:
    text = message.text
    return len(text) <= _MAX_CONTINUE and not message.images and bool(_CONTINUE.fullmatch(text))


def describe_missing_call(sent: Request, found: Round, result: Message) -> Explanation:
    place = message_place(sent, found, result)
    answered = f"the call {quoted(result.call_id)}" if result.call_id else "a call"
    if not found.replies:
        evidence = f"{place} is the result of {answered}, and no assistant message comes before it."
        return Explanation(HistoryReason.CALLS_MISSING_FROM_HISTORY, evidence, place)
    reply = message_place(sent, found, found.replies[0])
    holds = "only other calls" if found.calls else "no call"
    evidence = f"{place} is the result of {answered}, and the reply before it, at {reply}, has {holds}."
    return Explanation(HistoryReason.CALLS_MISSING_FROM_HISTORY, evidence, reply)


def describe_missing_result(sent: Request, found: Round, call: ToolCall) -> Explanation:
    place = call_place(sent, found, call)
    evidence = f"The call of {quoted(call.name)} at {place} has no result"
    counts = f"{counted(len(found.calls), 'call')} got {counted(len(found.results), 'result')}"
    evidence += f": {counts}." if found.results else "."
    earlier = (each for message in sent.messages for each in message.calls if each is not call)
    if call.id and any(each.id == call.id for each in earlier):
        evidence += (
            f" Another call has the same id, {quoted(call.id)}, so it may have been dropped as a repeat."
        )
    return Explanation(HistoryReason.TOOL_RESULT_MISSING, evidence, place)
