"""The endpoints for one turn: its verdict, and the data for each of its tabs.

Each takes the turn's `id`. Most take `attempt`, a number from 1, and otherwise use the deciding attempt.
"""

from collections.abc import Sequence
from typing import NamedTuple

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.turn.offered_tools import find_offered_tools, read_declared_tools
from turntap.errors import InputError
from turntap.http.headers import Headers, readable_target
from turntap.store.store import Store, StoredAttempt
from turntap.text import counted, json_text, one_line, printable
from turntap.viewer.lineage import original_id
from turntap.viewer.messages import messages_json, reply_json
from turntap.viewer.query import QueryParams
from turntap.viewer.schema_parts import find_schema_parts
from turntap.viewer.shown_text import clip
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json, Message, Request, Tool, ToolCall

_MAX_RAW_TEXT = 200_000  # characters


class _RawMessage(NamedTuple):
    line: str  # the request line, or the status
    headers: Headers
    body: bytes


def get_verdict(store: Store, query: QueryParams) -> Json:
    """Return the turn's verdict. For an `attempt` that did not decide it, `shown` is that attempt's own."""
    turn, exchange = load_attempt(store, query)
    deciding, stored = store.deciding_exchange(turn.id), store.attempts(turn.id)
    attempts = [
        each.record() | {"first_byte": each.exchange.first_byte, "deciding": each.exchange.id == deciding.id}
        for each in stored
    ]
    shown = None if exchange.id == deciding.id else next(a for a in stored if a.exchange.id == exchange.id)
    return verdict_json(turn, deciding) | {
        "shown": shown and _judgement_json(shown, exchange),
        "attempts": attempts,
        "request": one_line(f"{deciding.method} {readable_target(deciding.path)}"),
        "left_out": deciding.notes.get("lost", ()),
        "replays": len(store.replays.descendants(original_id(store, turn))),
    }


def get_conversation(store: Store, query: QueryParams) -> Json:
    """Return the messages and the reply. Those from `first_new` on came after the model last spoke."""
    turn, exchange = load_attempt(store, query)
    request = parse_exchange(exchange).request
    return {
        "unread": request.read_error,
        "messages": messages_json(request, range(len(request.messages))),
        "first_new": _first_new(request.messages),
        "reply": reply_json(exchange, _attempt_calls(store, turn, exchange)),
    }


def get_tools(store: Store, query: QueryParams) -> Json:
    """Return the offered tools, with those that the attempt called first, and the `source` that offers them."""
    turn, exchange = load_attempt(store, query)
    request, called = (
        parse_exchange(exchange).request,
        {call.name for call in _attempt_calls(store, turn, exchange)},
    )
    source, offered = _offered_tools(request, exchange.declared_tools)
    tools = [
        _tool_json(tool) | {"called": not called.isdisjoint((tool.name, *tool.aliases))} for tool in offered
    ]
    tools.sort(key=lambda tool: not tool["called"])
    return {"tools": tools, "source": source, "choice": one_line(request.chosen_tool or request.tool_choice)}


def get_raw(store: Store, query: QueryParams) -> Json:
    _, exchange = load_attempt(store, query)
    parts = [{"part": part} | _raw_json(message) for part, message in _raw_messages(exchange).items()]
    return {"id": exchange.id, "parts": parts}


def get_body(store: Store, query: QueryParams) -> bytes:
    """Return the body of `part`, exactly as recorded."""
    _, exchange = load_attempt(store, query)
    parts, part = _raw_messages(exchange), query.required("part")
    if part not in parts:
        raise InputError(f"This attempt has no part {one_line(part, 40)}. Name one of: {', '.join(parts)}.")
    return parts[part].body


def load_attempt(store: Store, query: QueryParams) -> tuple[ClassifiedTurn, Exchange]:
    turn, number = store.turn(query.required("id")), query.number("attempt")
    ids = store.attempt_ids(turn.id)
    if number > len(ids):
        raise InputError(f"This turn has {counted(len(ids), 'attempt')}. Choose one of them.")
    return turn, store.exchange(ids[number - 1]) if number else store.deciding_exchange(turn.id)


def verdict_json(turn: ClassifiedTurn, deciding: Exchange) -> Json:
    return turn.record() | _judgement_json(turn, deciding)


def _judgement_json(verdict: ClassifiedTurn | StoredAttempt, exchange: Exchange) -> Json:
    """Describe what a turn's verdict and an attempt's have in common."""
    reply = reply_json(exchange, verdict.calls)
    for call, parts in zip(reply["calls"], find_schema_parts(exchange, verdict.calls), strict=False):
        for problem, part in zip(call["problems"], parts, strict=True):
            problem["schema"] = part
    findings = [
        {"code": each.code, "blame": each.blame, "evidence": clip(each.evidence), "guess": each.guess}
        for each in verdict.findings
    ]
    return {
        "outcome": verdict.outcome,
        "cause": verdict.cause,
        "blame": verdict.blame,
        "evidence": clip(verdict.evidence),
        "guess": verdict.guess,
        "findings": findings,
        "calls": reply["calls"],
        "reply": reply,
    }


def _attempt_calls(store: Store, turn: ClassifiedTurn, exchange: Exchange) -> Sequence[ToolCall]:
    if len(turn.attempt_outcomes) == 1:
        return turn.calls
    return next(each.calls for each in store.attempts(turn.id) if each.exchange.id == exchange.id)


def _first_new(messages: Sequence[Message]) -> int:
    """Return the position after the last reply, or with none, after the system prompt."""
    earlier = [message.role for message in messages[:-1]]  # a last assistant message is a prefill, and so new
    if "assistant" in earlier:
        return len(earlier) - earlier[::-1].index("assistant")
    return next((position for position, role in enumerate(earlier) if role != "system"), len(earlier))


def _offered_tools(request: Request, declared: bytes | None) -> tuple[str, Sequence[Tool]]:
    """Return where the tools come from, and those against which calls were checked."""
    if request.tools:
        return "request", request.tools
    if declared and (from_file := read_declared_tools(declared)):
        return "file", from_file
    schemas = find_offered_tools(request, None).schemas or {}
    return "prompt", [Tool(name, parameters=schema) for name, schema in schemas.items()]


def _tool_json(tool: Tool) -> Json:
    parameters = clip(json_text(tool.parameters, indent=True))
    return {"name": one_line(tool.name), "description": clip(tool.description), "parameters": parameters}


def _raw_messages(exchange: Exchange) -> dict[str, _RawMessage]:
    """Return the request, the rewritten request if there is one, and the reply, by the name of each `part`."""
    method, status = exchange.method, str(exchange.status or "No reply began.")
    line = f"{method} {readable_target(exchange.path)}"
    request = _RawMessage(line, exchange.request_headers, exchange.request_body)
    parts = {"request": request}
    if exchange.sent_body is not None:
        parts["sent"] = _RawMessage(
            f"{method} {readable_target(exchange.upstream_path)}", [], exchange.sent_body
        )
    return parts | {"response": _RawMessage(status, exchange.response_headers, exchange.response_body)}


def _raw_json(message: _RawMessage) -> Json:
    try:
        decoded = decompress(message.body, message.headers).decode(errors="backslashreplace")
        text = clip(decoded, _MAX_RAW_TEXT)
    except UnreadableError as error:
        text = f"The body {error}."
    headers = [[printable(name), printable(value)] for name, value in message.headers]
    return {"line": printable(message.line), "headers": headers, "size": len(message.body), "text": text}
