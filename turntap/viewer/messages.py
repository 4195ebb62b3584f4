"""Describes messages, results and replies for the page. `components/messages.js` draws them."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from turntap.analysis.stored_exchange import parse_any_reply
from turntap.text import one_line
from turntap.viewer.calls import call_json, fields_json, has_lines, summarise_arguments
from turntap.viewer.shown_text import MAX_TEXT, clip, message_text
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import (
    UnreadableError,
    make_writable,
    parse_json,
)
from turntap.wire.message_labels import attachment_labels, written_role
from turntap.wire.types import Json, Message, Request, ToolCall


def messages_json(request: Request, positions: Iterable[int], limit: int = MAX_TEXT) -> list[Json]:
    """Describe the request's messages at these positions. A result has the call that it `answers`."""
    answered = match_results(request.messages)
    return [_message_json(request, each, answered.get(each), limit) for each in positions]


def match_results(messages: Sequence[Message]) -> dict[int, ToolCall]:
    """Return the call that each result answers, by the result's position.

    Results with one id, or with none, take the calls of the latest reply in order.
    """
    answered: dict[int, ToolCall] = {}
    by_id: dict[str, deque[ToolCall]] = {}
    for position, message in enumerate(messages):
        if message.calls:
            latest: dict[str, deque[ToolCall]] = defaultdict(deque)
            for call in message.calls:
                latest[call.id].append(call)
            by_id |= latest
            by_id[""] = deque(message.calls)
        elif message.role == "tool" and (waiting := by_id.get(message.call_id)):
            is_repeatable = message.call_id and len(waiting) == 1
            answered[position] = waiting[0] if is_repeatable else waiting.popleft()
    return answered


def reply_json(exchange: Exchange, verdict_calls: Sequence[ToolCall] = (), limit: int = MAX_TEXT) -> Json:
    """Describe an exchange's reply. `verdict_calls` are those of this same attempt's verdict."""
    reply = parse_any_reply(exchange)
    return {
        "reasoning": message_text(reply.reasoning, limit),
        "text": message_text(reply.text, limit),
        "calls": [call_json(call, limit) for call in _as_written(verdict_calls, reply.calls) or reply.calls],
        "error": clip(reply.error or (exchange.status and reply.read_error) or "", limit),
        "fault": exchange.fault and clip(exchange.fault, limit),
        "status": exchange.status,
        "finish": reply.finish,
        "other_choices": [message_text(other.text, limit) for other in reply.other_choices],
    }


def _as_written(verdict_calls: Sequence[ToolCall], written: Sequence[ToolCall]) -> list[ToolCall]:
    """Give a verdict's calls, which know their errors, the ids and the text that they have in the reply."""
    by_name: dict[str, deque[ToolCall]] = defaultdict(deque)
    for call in written:
        by_name[call.name].append(call)
    originals = (by_name[call.name].popleft() if by_name[call.name] else call for call in verdict_calls)
    return [replace(call, id=was.id, raw=was.raw) for call, was in zip(verdict_calls, originals, strict=True)]


def _message_json(request: Request, position: int, answered: ToolCall | None, limit: int) -> Json:
    message = request.messages[position]
    record = {
        "role": written_role(request, position),
        "text": message_text(message.text, limit),
        "reasoning": message_text(message.reasoning, limit),
        "calls": [call_json(call, limit) for call in message.calls],
        "images": len(message.images),
        "attachments": attachment_labels(request, position),
    }
    if message.role != "tool":
        return record
    return record | {
        "call_id": one_line(message.call_id, 80),
        "is_error": message.is_error,
        "answers": answered and {"name": one_line(answered.name), "summary": summarise_arguments(answered)},
        "fields": _result_fields(message.text, limit),
    }


def _result_fields(text: str, limit: int) -> list[Json] | None:
    """Return the fields of a result that wraps a log or a file in a JSON object."""
    value: Any = None
    if text.startswith("{") and "\\n" in text:
        with suppress(UnreadableError):
            value = make_writable(parse_json(text))
    if type(value) is not dict or not has_lines(value):
        return None
    return fields_json(value, limit=limit, show_text=message_text)
