"""The endpoints for one turn: its verdict, and the data for each of its tabs.

Each takes the turn's `id`. Most take `attempt`, a number from 1, and otherwise use the deciding attempt.
"""

from typing import NamedTuple

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.errors import InputError
from turntap.http.headers import Headers, readable_target
from turntap.store.store import Store
from turntap.text import counted, json_text, one_line, printable
from turntap.viewer.messages import messages_json, reply_json
from turntap.viewer.messages import parse_any_reply as parse_any_reply
from turntap.viewer.query import QueryParams
from turntap.viewer.shown_text import clip
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json, Tool

REPLAYS_PER_PAGE = 11
_MAX_RAW_TEXT = 200_000  # characters


class _RawMessage(NamedTuple):
    line: str  # the request line, or the status
    headers: Headers
    body: bytes


def get_verdict(store: Store, query: QueryParams) -> Json:
    turn = store.turn(query.required("id"))
    deciding = store.deciding_exchange(turn.id)
    attempts = [
        each.record() | {"first_byte": each.exchange.first_byte, "deciding": each.exchange.id == deciding.id}
        for each in store.attempts(turn.id)
    ]
    _, replay_count = store.browse.replays(turn.source_turn or turn.id, 0, 0)
    return verdict_json(turn, deciding) | {
        "attempts": attempts,
        "request": one_line(f"{deciding.method} {readable_target(deciding.path)}"),
        "left_out": deciding.notes.get("lost", ()),
        "replays": replay_count,
    }


def get_conversation(store: Store, query: QueryParams) -> Json:
    turn, exchange = load_attempt(store, query)
    request = parse_exchange(exchange).request
    is_deciding = exchange.id == store.deciding_exchange(turn.id).id
    reply = reply_json(exchange, turn.calls if is_deciding else ())
    messages = messages_json(request, range(len(request.messages)))
    return {"unread": request.read_error, "messages": messages, "reply": reply}


def get_tools(store: Store, query: QueryParams) -> Json:
    turn, exchange = load_attempt(store, query)
    request, called = parse_exchange(exchange).request, {call.name for call in turn.calls}
    tools = [_tool_json(tool) | {"called": tool.name in called} for tool in request.tools]
    return {"tools": tools, "choice": one_line(request.chosen_tool or request.tool_choice)}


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


def get_replays(store: Store, query: QueryParams) -> Json:
    """Return a page of the turn's replays, and their source, which is None if its run was pruned."""
    turn, start = store.turn(query.required("id")), query.number("start")
    source_id = turn.source_turn or turn.id
    replays, total = store.browse.replays(source_id, start, REPLAYS_PER_PAGE)
    source = store.turn(source_id) if store.browse.has_exchange(source_id) else None
    end = start + REPLAYS_PER_PAGE
    return {
        "source": source and verdict_json(source, store.deciding_exchange(source.id)),
        "replays": [verdict_json(replay, store.deciding_exchange(replay.id)) for replay in replays],
        "next": end if end < total else None,
    }


def load_attempt(store: Store, query: QueryParams) -> tuple[ClassifiedTurn, Exchange]:
    turn, number = store.turn(query.required("id")), query.number("attempt")
    ids = store.attempt_ids(turn.id)
    if number > len(ids):
        raise InputError(f"This turn has {counted(len(ids), 'attempt')}. Choose one of them.")
    return turn, store.exchange(ids[number - 1]) if number else store.deciding_exchange(turn.id)


def verdict_json(turn: ClassifiedTurn, deciding: Exchange) -> Json:
    findings = [
        {"code": each.code, "blame": each.blame, "evidence": clip(each.evidence), "guess": each.guess}
        for each in turn.findings
    ]
    reply = reply_json(deciding, turn.calls)
    verdict = {"evidence": clip(turn.evidence), "guess": turn.guess, "findings": findings}
    return turn.record() | verdict | {"calls": reply["calls"], "reply": reply}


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
