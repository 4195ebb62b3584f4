"""Cutting a stream into events: server-sent events, or one JSON object a line."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from enum import Enum, auto

import orjson

from turntap.wire.json_values import TooBigError, UnreadableError, parse_json
from turntap.wire.types import Json


class Signal(Enum):
    DONE = auto()  # data: [DONE]
    GARBLED = auto()  # began as a JSON object, and is not one
    TOO_DEEP = auto()


Event = Json | Signal
"""An event's name becomes its `type` where it has none, and any error event has an `error` key.

Strings may hold half a surrogate pair, whose other half is in the next event.
"""

_DONE = b"[DONE]"
_PLAIN_GAP = re.compile(rb"\n\n(?:event: (?!error)[\w.]+\n)?data: ")


def read_events(body: bytes) -> list[Event]:
    """The events of a stream, or of a stretch of one that begins between events."""
    body = _with_line_feeds(body.removeprefix(BOM_UTF8)).strip()
    return _all_at_once(body) or list(_one_by_one(body))


class EventDecoder:
    """`read_events` for a stream that is still arriving."""

    def __init__(self) -> None:
        self._held = bytearray()
        self._gap = b""  # what ends an event, once the first one shows the framing
        self._after_return = False

    def feed(self, data: bytes) -> list[Event]:
        """The events that `data` completes."""
        if not data:
            return []
        fresh = data.removeprefix(b"\n") if self._after_return else data
        self._after_return = data.endswith(b"\r")
        start = max(len(self._held) - 1, 0)
        self._held += _with_line_feeds(fresh)
        if not self._gap and (first := fresh.lstrip(BOM_UTF8 + b" \t\r\n")):
            self._gap = b"\n" if first.startswith(b"{") else b"\n\n"
        end = self._held.rfind(self._gap, start) if self._gap else -1
        return self._take(end + len(self._gap)) if end >= 0 else []

    def close(self) -> list[Event]:
        """The last event, where the stream ended without a terminator."""
        return self._take(len(self._held))

    def _take(self, size: int) -> list[Event]:
        whole = bytes(self._held[:size])
        del self._held[:size]
        return read_events(whole)


def _with_line_feeds(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _all_at_once(body: bytes) -> list[Event]:
    """A stream without quirks, in one call of the JSON parser. Nothing for any other."""
    if body.startswith(b"{"):
        payloads = body.split(b"\n")
    else:
        before, *payloads = _PLAIN_GAP.split(b"\n\n" + body)
        if before or not payloads:
            return []
    done = payloads[-1] == _DONE
    if done:
        payloads.pop()
    try:
        events: list[Event] = orjson.loads(b"[%b]" % b",".join(payloads))
    except orjson.JSONDecodeError:
        return []
    if len(events) != len(payloads) or set(map(type, events)) != {dict}:
        return []
    if body.startswith(b"event") and not all(type(event) is dict and "type" in event for event in events):
        return []
    return [*events, Signal.DONE] if done else events


def _one_by_one(body: bytes) -> Iterator[Event]:
    for block in body.split(b"\n\n"):
        name = b""
        data: list[tuple[bytes, bytes]] = []
        for line in block.split(b"\n"):
            field, _, value = line.lstrip().partition(b":")
            if field == b"data":
                data.append((name, value))
            elif field == b"event":
                name = value.strip()
            elif field == b"error":  # llama.cpp, until late 2025
                data.append((field, value))
            elif field.startswith(b"{"):  # NDJSON, or an error body written into an SSE stream
                data.append((b"", line))
        # SSE lets one event span several lines, but some servers just leave out the blank line.
        if len(data) > 1 and type(event := _event(name, b"\n".join(line for _, line in data))) is dict:
            yield event
        else:
            yield from (event for name, line in data if (event := _event(name, line)) is not None)


def _event(name: bytes, payload: bytes) -> Event | None:
    """None for what carries nothing, such as a keep-alive."""
    payload = payload.strip()
    if payload == _DONE:
        return Signal.DONE
    if not payload.startswith(b"{"):
        return {"error": payload.decode(errors="replace") or "error"} if name == b"error" else None
    if not payload.endswith(b"}"):  # a failed parse is slow
        return Signal.GARBLED
    try:
        event: Json = parse_json(payload)
    except TooBigError:
        return Signal.TOO_DEEP
    except UnreadableError:
        return Signal.GARBLED
    if name == b"error" and not event.get("error"):
        return {"error": event or "error"}
    if name:
        event.setdefault("type", name.decode(errors="replace"))
    return event
