"""The endpoints for one turn: its verdict, and the data for each of its tabs.

Each takes the turn's `id`. Most take `attempt`, a number from 1, and otherwise use the deciding attempt.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import orjson

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.errors import InputError
from turntap.http.headers import Headers, escape_target, readable_target
from turntap.stacks.config import Config
from turntap.store.credentials import REDACTED
from turntap.store.store import Store
from turntap.text import counted, json_text, one_line, printable
from turntap.viewer.query import QueryParams
from turntap.wire.curl import curl_command
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.request_diff import ABSENT, RequestDifference, comparable_body, first_difference
from turntap.wire.types import Json, Message, Reply, Request, Tool, ToolCall

REPLAYS_PER_PAGE = 11
_MAX_CHANGES = 50
_MAX_TEXT, _MAX_CHANGED_TEXT, _MAX_RAW_TEXT = 50_000, 3000, 200_000  # characters
_SHOWN_PREFIX = 80  # of two texts' common start, this many characters are shown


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
    return _verdict_json(turn, deciding) | {
        "attempts": attempts,
        "request": one_line(f"{deciding.method} {readable_target(deciding.path)}"),
        "left_out": deciding.notes.get("lost", ()),
        "replays": replay_count,
    }


def get_conversation(store: Store, query: QueryParams) -> Json:
    turn, exchange = _load_attempt(store, query)
    request = parse_exchange(exchange).request
    is_deciding = exchange.id == store.deciding_exchange(turn.id).id
    reply = _reply_json(exchange, turn.calls if is_deciding else ())
    messages = [_message_json(message) for message in request.messages]
    return {"unread": request.read_error, "messages": messages, "reply": reply}


def get_tools(store: Store, query: QueryParams) -> Json:
    turn, exchange = _load_attempt(store, query)
    request, called = parse_exchange(exchange).request, {call.name for call in turn.calls}
    tools = [_tool_json(tool) | {"called": tool.name in called} for tool in request.tools]
    return {"tools": tools, "choice": one_line(request.chosen_tool or request.tool_choice)}


def get_changes(store: Store, query: QueryParams) -> Json:
    """Compare the request with the attempt before `attempt` if there is one, or else with the turn before."""
    turn, exchange = _load_attempt(store, query)
    ids = store.attempt_ids(turn.id)
    previous = ids.index(exchange.id) if query.number("attempt") else 0
    if previous:
        since, earlier = {"id": turn.id, "attempt": previous}, store.exchange(ids[previous - 1])
    elif parent := store.parent_id(turn.id):
        since, earlier = {"id": parent}, store.deciding_exchange(parent)
    else:
        return {"since": None}
    before, after = parse_exchange(earlier).request, parse_exchange(exchange).request
    return {"since": since, "unread": before.read_error or after.read_error} | compare_requests(before, after)


def compare_requests(earlier: Request, later: Request) -> Json:
    found = list(islice(_find_differences(earlier, later), _MAX_CHANGES + 1))
    return {"changes": list(map(_change_json, found[:_MAX_CHANGES])), "more": len(found) > _MAX_CHANGES}


def get_raw(store: Store, query: QueryParams) -> Json:
    _, exchange = _load_attempt(store, query)
    parts = [{"part": part} | _raw_json(message) for part, message in _raw_messages(exchange).items()]
    return {"id": exchange.id, "parts": parts}


def get_body(store: Store, query: QueryParams) -> bytes:
    """Return the body of `part`, exactly as recorded."""
    _, exchange = _load_attempt(store, query)
    parts, part = _raw_messages(exchange), query.required("part")
    if part not in parts:
        raise InputError(f"This attempt has no part {one_line(part, 40)}. Name one of: {', '.join(parts)}.")
    return parts[part].body


def get_curl(config: Config, store: Store, query: QueryParams) -> Json:
    """Return a curl command that sends the request as the stack got it. The config has the upstream's address."""
    _, exchange = _load_attempt(store, query)
    request = parse_exchange(exchange).upstream_request
    if request.read_error:
        raise InputError(f"{request.read_error} Download its bytes from the Raw tab, and send those.")
    needs_key = any(value == REDACTED for _, value in exchange.request_headers)
    try:
        url = config.upstream(exchange.upstream).url + escape_target(exchange.upstream_path)
    except InputError:
        problem = f"The address of upstream '{one_line(exchange.upstream)}' is unknown."
        raise InputError(f"{problem} Start `turntap ui` with the --config that names it.") from None
    return {"command": curl_command(url, request.body, needs_key=needs_key)}


def get_replays(store: Store, query: QueryParams) -> Json:
    """Return a page of the turn's replays, and their source, which is None if its run was pruned."""
    turn, start = store.turn(query.required("id")), query.number("start")
    source_id = turn.source_turn or turn.id
    replays, total = store.browse.replays(source_id, start, REPLAYS_PER_PAGE)
    source = store.turn(source_id) if store.browse.has_exchange(source_id) else None
    end = start + REPLAYS_PER_PAGE
    return {
        "source": source and _verdict_json(source, store.deciding_exchange(source.id)),
        "replays": [_verdict_json(replay, store.deciding_exchange(replay.id)) for replay in replays],
        "next": end if end < total else None,
    }


def _load_attempt(store: Store, query: QueryParams) -> tuple[ClassifiedTurn, Exchange]:
    turn, number = store.turn(query.required("id")), query.number("attempt")
    ids = store.attempt_ids(turn.id)
    if number > len(ids):
        raise InputError(f"This turn has {counted(len(ids), 'attempt')}. Choose one of them.")
    return turn, store.exchange(ids[number - 1]) if number else store.deciding_exchange(turn.id)


def _verdict_json(turn: ClassifiedTurn, deciding: Exchange) -> Json:
    findings = [
        {"code": each.code, "blame": each.blame, "evidence": _clip(each.evidence), "guess": each.guess}
        for each in turn.findings
    ]
    reply = _reply_json(deciding, turn.calls)
    verdict = {"evidence": _clip(turn.evidence), "guess": turn.guess, "findings": findings}
    return turn.record() | verdict | {"calls": reply["calls"], "reply": reply}


def _message_json(message: Message) -> Json:
    return {
        "role": one_line(message.role, 40),
        "text": _clip(message.text.strip()),
        "reasoning": _clip(message.reasoning.strip()),
        "calls": [_call_json(call) for call in message.calls],
        "images": len(message.images),
    }


def _change_json(difference: RequestDifference) -> Json:
    before, after = (text and _clip(text, _MAX_CHANGED_TEXT) for text in _before_and_after(difference))
    return {"path": one_line(difference.path), "before": before, "after": after}


def _tool_json(tool: Tool) -> Json:
    parameters = _clip(json_text(tool.parameters, indent=True))
    return {"name": one_line(tool.name), "description": _clip(tool.description), "parameters": parameters}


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
        text = _clip(decoded, _MAX_RAW_TEXT)
    except UnreadableError as error:
        text = f"The body {error}."
    headers = [[printable(name), printable(value)] for name, value in message.headers]
    return {"line": printable(message.line), "headers": headers, "size": len(message.body), "text": text}


def _clip(text: str, limit: int = _MAX_TEXT) -> str:
    """Return the text made printable, and cut after `limit` characters."""
    rest = len(text) - limit
    return printable(text[:limit]) + (f"\n… and {rest:,} more characters" if rest > 0 else "")


def parse_any_reply(exchange: Exchange) -> Reply:
    """Parse the reply even if it has no status, since a capture may hold only its body."""
    return parse_exchange(replace(exchange, status=exchange.status or 200)).reply


def _call_json(call: ToolCall, raw: str = "") -> Json:
    """Describe a call. Its arguments go as text, since a browser would round large numbers and reorder keys."""
    if call.arguments is None:
        arguments = call.raw or raw
    else:
        line = json_text(call.arguments)
        arguments = line if len(line) <= 80 else json_text(call.arguments, indent=True)
    return {
        "name": one_line(call.name),
        "arguments": _clip(arguments),
        "errors": call.errors,
        "repairs": call.repairs,
        "problems": [problem.record() for problem in call.problems],
    }


def _reply_json(exchange: Exchange, verdict_calls: Sequence[ToolCall] = ()) -> Json:
    """Describe an exchange's reply. A verdict's calls know their errors, but not how they were written."""
    reply = parse_any_reply(exchange)
    unreadable = {call.name: call.raw for call in reply.calls if call.arguments is None}
    return {
        "reasoning": _clip(reply.reasoning.strip()),
        "text": _clip(reply.text.strip()),
        "calls": [_call_json(call, unreadable.get(call.name, "")) for call in verdict_calls or reply.calls],
        "error": _clip(reply.error or (exchange.status and reply.read_error) or ""),
        "fault": exchange.fault and _clip(exchange.fault),
        "status": exchange.status,
        "finish": reply.finish,
        "other_choices": [_clip(other.text) for other in reply.other_choices],
    }


def _find_differences(earlier_request: Request, later_request: Request) -> Iterator[RequestDifference]:
    """Yield the first difference in each field, and in each item of a list such as `messages`."""
    earlier, later = comparable_body(earlier_request), comparable_body(later_request)
    for name in earlier | later:
        left, right = earlier.get(name, ABSENT), later.get(name, ABSENT)
        if isinstance(left, list) and isinstance(right, list):
            yield from _list_differences(name, left, right)
        elif difference := first_difference(left, right, name):
            yield difference


def _list_differences(name: str, left: list[Any], right: list[Any]) -> Iterator[RequestDifference]:
    """Compare the items after lining them up, so that dropping one message does not change all that follow."""
    left_keys = [orjson.dumps(item, option=orjson.OPT_SORT_KEYS) for item in left]
    right_keys = [orjson.dumps(item, option=orjson.OPT_SORT_KEYS) for item in right]
    same = _common_prefix_length(left_keys, right_keys)
    for kind, i, i_end, j, j_end in SequenceMatcher(None, left_keys[same:], right_keys[same:]).get_opcodes():
        if kind == "equal":
            continue
        for old, new in zip_longest(range(same + i, same + i_end), range(same + j, same + j_end)):
            before = ABSENT if old is None else left[old]
            after = ABSENT if new is None else right[new]
            if difference := first_difference(before, after, f"{name}[{old if new is None else new}]"):
                yield difference


def _common_prefix_length(left: Sequence[object], right: Sequence[object]) -> int:
    unequal = (index for index, (old, new) in enumerate(zip(left, right, strict=False)) if old != new)
    return next(unequal, min(len(left), len(right)))


def _before_and_after(difference: RequestDifference) -> list[str | None]:
    """Return the two sides as text, with None for one that is absent. Most of a common start is left out."""
    left, right = difference.left, difference.right
    if isinstance(left, str) and isinstance(right, str):
        skipped = _common_prefix_length(left, right) - _SHOWN_PREFIX
        return [f"…{text[skipped:]}" if skipped > 0 else text for text in (left, right)]
    return [None if side is ABSENT else json_text(side, indent=True) for side in (left, right)]
