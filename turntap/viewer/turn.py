"""One turn: its verdict, what was said, its bytes, and its replays."""

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.errors import InputError
from turntap.http.headers import Headers
from turntap.stacks.config import Config
from turntap.store.credentials import REDACTED
from turntap.store.store import Store
from turntap.text import counted, json_text, one_line, printable
from turntap.viewer.changes import changes_between
from turntap.viewer.query import Query
from turntap.viewer.reading import call_record, reply_record, request_of, shown
from turntap.wire.apis import read_request
from turntap.wire.curl import curl_command
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError
from turntap.wire.types import Json, Message, Tool

REPLAYS_PER_PAGE = 11
MOST_RAW = 200_000


def verdict(store: Store, query: Query) -> Json:
    turn = store.turn(query.required("id"))
    deciding = store.deciding_exchange(turn.id)
    attempts = [
        each.record() | {"first_byte": each.exchange.first_byte, "deciding": each.exchange.id == deciding.id}
        for each in store.attempts(turn.id)
    ]
    return _verdict(turn, deciding) | {
        "attempts": attempts,
        "request": one_line(f"{deciding.method} {deciding.path}"),
        "left_out": deciding.notes.get("lost", ()),
        "replays": store.browse.replays(turn.source_turn or turn.id, 0, 0)[1],
    }


def conversation(store: Store, query: Query) -> Json:
    turn, exchange = _attempt(store, query)
    request = request_of(exchange)
    decides = exchange.id == store.deciding_exchange(turn.id).id
    return {
        "unread": request.unread,
        "messages": [_message(message) for message in request.messages],
        "reply": reply_record(exchange, turn.calls if decides else ()),
    }


def tools(store: Store, query: Query) -> Json:
    turn, exchange = _attempt(store, query)
    request, called = request_of(exchange), {call.name for call in turn.calls}
    return {
        "tools": [_tool(tool) | {"called": tool.name in called} for tool in request.tools],
        "choice": one_line(request.chosen_tool or request.tool_choice),
    }


def changes(store: Store, query: Query) -> Json:
    """Since the attempt before the one that is asked for, or else since the turn before."""
    turn, exchange = _attempt(store, query)
    ids = store.attempt_ids(turn.id)
    number = ids.index(exchange.id) if query.number("attempt") else 0
    if number:
        since, earlier = {"id": turn.id, "attempt": number}, store.exchange(ids[number - 1])
    elif parent := store.parent_of(turn.id):
        since, earlier = {"id": parent}, store.deciding_exchange(parent)
    else:
        return {"since": None}
    left, right = request_of(earlier), request_of(exchange)
    return {"since": since, "unread": left.unread or right.unread} | changes_between(left, right)


def raw(store: Store, query: Query) -> Json:
    _, exchange = _attempt(store, query)
    lines = {
        "request": f"{exchange.method} {exchange.path}",
        "sent": f"{exchange.method} {exchange.sent_path or exchange.path}",
        "response": str(exchange.status or "No reply began."),
    }
    parts = [
        {
            "part": part,
            "line": printable(lines[part]),
            "headers": [[printable(name), printable(value)] for name, value in headers],
            "size": len(body),
            "text": _as_text(body, headers),
        }
        for part, (body, headers) in _parts(exchange).items()
    ]
    return {"id": exchange.id, "parts": parts}


def body(store: Store, query: Query) -> bytes:
    """Exactly as recorded."""
    parts, part = _parts(_attempt(store, query)[1]), query.required("part")
    if part not in parts:
        raise InputError(f"This attempt has no part {one_line(part, 40)}. Name one of: {', '.join(parts)}.")
    return parts[part][0]


def curl(config: Config, store: Store, query: Query) -> Json:
    """The request as the stack got it. A recording names its upstream, and the config knows where that is."""
    _, exchange = _attempt(store, query)
    request = request_of(exchange)
    if exchange.sent_body is not None:
        request = read_request(request.api, exchange.sent_body)
    if request.unread:
        raise InputError(f"{request.unread} Download its bytes from the Raw tab, and send those.")
    needs_key = any(value == REDACTED for _, value in exchange.request_headers)
    try:
        url = config.upstream(exchange.upstream).url + (exchange.sent_path or exchange.path)
    except InputError:
        raise InputError(
            f"The address of upstream '{one_line(exchange.upstream)}' is unknown. "
            "Start `turntap ui` with the --config that names it."
        ) from None
    return {"command": curl_command(url, request.body, needs_key=needs_key)}


def replays(store: Store, query: Query) -> Json:
    """The source is None where its run was pruned."""
    turn, start = store.turn(query.required("id")), query.number("start")
    source_id = turn.source_turn or turn.id
    found, total = store.browse.replays(source_id, start, REPLAYS_PER_PAGE)
    source = store.turn(source_id) if store.browse.holds(source_id) else None
    end = start + REPLAYS_PER_PAGE
    return {
        "source": source and _verdict(source, store.deciding_exchange(source.id)),
        "replays": [_verdict(each, store.deciding_exchange(each.id)) for each in found],
        "next": end if end < total else None,
    }


def _attempt(store: Store, query: Query) -> tuple[ClassifiedTurn, Exchange]:
    """The deciding one, unless another is asked for."""
    turn, number = store.turn(query.required("id")), query.number("attempt")
    ids = store.attempt_ids(turn.id)
    if number > len(ids):
        raise InputError(f"This turn has {counted(len(ids), 'attempt')}. Choose one of them.")
    return turn, store.exchange(ids[number - 1]) if number else store.deciding_exchange(turn.id)


def _verdict(turn: ClassifiedTurn, deciding: Exchange) -> Json:
    findings = [
        {"code": each.code, "blame": each.blame, "evidence": shown(each.evidence), "guess": each.guess}
        for each in turn.findings
    ]
    reply = reply_record(deciding, turn.calls)
    return turn.record() | {
        "evidence": shown(turn.evidence),
        "guess": turn.guess,
        "findings": findings,
        "calls": reply["calls"],
        "reply": reply,
    }


def _message(message: Message) -> Json:
    return {
        "role": one_line(message.role, 40),
        "text": shown(message.text.strip()),
        "reasoning": shown(message.reasoning.strip()),
        "calls": [call_record(call) for call in message.calls],
        "images": len(message.images),
    }


def _tool(tool: Tool) -> Json:
    return {
        "name": one_line(tool.name),
        "description": shown(tool.description),
        "parameters": shown(json_text(tool.parameters, indent=True)),
    }


def _parts(exchange: Exchange) -> dict[str, tuple[bytes, Headers]]:
    parts = {"request": (exchange.request_body, exchange.request_headers)}
    if exchange.sent_body is not None:
        parts["sent"] = (exchange.sent_body, [])
    return parts | {"response": (exchange.response_body, exchange.response_headers)}


def _as_text(body: bytes, headers: Headers) -> str:
    try:
        return shown(decompress(body, headers).decode(errors="backslashreplace"), MOST_RAW)
    except UnreadableError as error:
        return f"The body {error}."
