"""Turn replies, calls and long texts into JSON that the page can show."""

from collections.abc import Sequence
from dataclasses import replace

from turntap.text import json_text, one_line, printable
from turntap.wire.exchange import Exchange
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json, Reply, ToolCall


def clip(text: str, limit: int = 50_000) -> str:
    """Return the text made printable, and cut after `limit` characters."""
    rest = len(text) - limit
    return printable(text[:limit]) + (f"\n… and {rest:,} more characters" if rest > 0 else "")


def parse_any_reply(exchange: Exchange) -> Reply:
    """Parse the reply even if it has no status, since a capture may hold only its body."""
    return parse_exchange(replace(exchange, status=exchange.status or 200)).reply


def call_json(call: ToolCall, raw: str = "") -> Json:
    """Describe a call. Its arguments go as text, since a browser would round large numbers and reorder keys."""
    if call.arguments is None:
        arguments = call.raw or raw
    else:
        line = json_text(call.arguments)
        arguments = line if len(line) <= 80 else json_text(call.arguments, indent=True)
    name = one_line(call.name)
    return {"name": name, "arguments": clip(arguments), "errors": call.errors, "repairs": call.repairs}


def reply_json(exchange: Exchange, verdict_calls: Sequence[ToolCall] = ()) -> Json:
    """Describe an exchange's reply. A verdict's calls know their errors, but not how they were written."""
    reply = parse_any_reply(exchange)
    unreadable = {call.name: call.raw for call in reply.calls if call.arguments is None}
    return {
        "reasoning": clip(reply.reasoning.strip()),
        "text": clip(reply.text.strip()),
        "calls": [call_json(call, unreadable.get(call.name, "")) for call in verdict_calls or reply.calls],
        "error": clip(reply.error or (exchange.status and reply.unread) or ""),
        "fault": exchange.fault and clip(exchange.fault),
        "status": exchange.status,
        "finish": reply.finish,
        "other_choices": [clip(other.text) for other in reply.other_choices],
    }
