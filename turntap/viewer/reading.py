"""An exchange's two sides, read and made fit to show."""

from collections.abc import Sequence

from turntap.text import json_text, one_line, printable
from turntap.wire.apis import detect_api, read_reply, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.types import Api, Json, Reply, Request, ToolCall

MOST_CHARACTERS = 50_000


def request_of(exchange: Exchange) -> Request:
    """As the client sent it."""
    api = detect_api(exchange.method, exchange.path) or Api.CHAT
    return read_request(api, exchange.request_body, exchange.request_headers)


def reply_of(exchange: Exchange) -> Reply:
    api = detect_api(exchange.method, exchange.sent_path or exchange.path) or Api.CHAT
    return read_reply(api, exchange.response_body, exchange.response_headers, exchange.status or 200)


def shown(text: str, limit: int = MOST_CHARACTERS) -> str:
    rest = len(text) - limit
    return printable(text[:limit]) + (f"\n… and {rest:,} more characters" if rest > 0 else "")


def call_record(call: ToolCall, raw: str = "") -> Json:
    """Arguments go as text, since a browser would round large numbers and reorder keys."""
    if call.arguments is None:
        arguments = call.raw or raw
    else:
        line = json_text(call.arguments)
        arguments = line if len(line) <= 80 else json_text(call.arguments, indent=True)
    return {
        "name": one_line(call.name),
        "arguments": shown(arguments),
        "errors": call.errors,
        "repairs": call.repairs,
    }


def reply_record(exchange: Exchange, judged: Sequence[ToolCall] = ()) -> Json:
    """`judged` are the verdict's calls, which know their errors but not how they were written."""
    reply = reply_of(exchange)
    unreadable = {call.name: call.raw for call in reply.calls if call.arguments is None}
    return {
        "reasoning": shown(reply.reasoning.strip()),
        "text": shown(reply.text.strip()),
        "calls": [call_record(call, unreadable.get(call.name, "")) for call in judged or reply.calls],
        "error": shown(reply.error or (exchange.status and reply.unread) or ""),
        "fault": exchange.fault and shown(exchange.fault),
        "status": exchange.status,
        "finish": reply.finish,
        "other_choices": [shown(other.text) for other in reply.other_choices],
    }
