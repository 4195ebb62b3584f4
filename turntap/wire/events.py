"""The events of a streamed reply: server-sent events, or one JSON object a line."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from enum import Enum, auto

import orjson

from turntap.wire.json_values import TooBigError, UnreadableError, is_dense, parse_json, parse_strict_json
from turntap.wire.types import Json


class Signal(Enum):
    """An event that is not a JSON object."""

    DONE = auto()  # data: [DONE]
    GARBLED = auto()  # began as a JSON object, and is not one
    TOO_DEEP = auto()


# An event's name becomes its `type` where it has none, and any error event has an `error` key.
# Strings may hold half a surrogate pair, whose other half is in the next event.
Event = Json | Signal

DONE_PAYLOAD = b"[DONE]"
_BATCH_BYTES = 1 << 18  # no other thread runs during one call of the JSON parser, so each must be short
_PLAIN_SEPARATOR = re.compile(rb"\n\n(?:event: (?!error)[\w.]+\n)?data: ")


def read_events(body: bytes) -> list[Event]:
    """Return the events of a stream, or of a stretch of one that begins between events."""
    body = _normalise_newlines(body.removeprefix(BOM_UTF8)).strip()
    events: list[Event] = []
    start = 0
    while start < len(body):
        end = body.find(b"\n\n", start + _BATCH_BYTES)
        batch = body[start:] if end < 0 else body[start:end]
        events += _parse_regular_stream(batch) or _parse_any_stream(batch)
        start += len(batch) + 2
    return events


class EventDecoder:
    """Does what `read_events` does, for a stream that is still arriving."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._terminator = b""  # what ends an event, once the first one shows the framing
        self._ended_in_cr = False

    def feed(self, data: bytes) -> list[Event]:
        """Return the events that `data` completes."""
        if not data:
            return []
        unseen = data.removeprefix(b"\n") if self._ended_in_cr else data
        self._ended_in_cr = data.endswith(b"\r")
        start = max(len(self._buffer) - 1, 0)
        self._buffer += _normalise_newlines(unseen)
        if not self._terminator:
            opening = unseen.lstrip(BOM_UTF8 + b" \t\r\n")
            if not opening:
                return []
            self._terminator = b"\n" if opening.startswith(b"{") else b"\n\n"
        end = self._buffer.rfind(self._terminator, start)
        return self._consume(end + len(self._terminator)) if end >= 0 else []

    def close(self) -> list[Event]:
        """Return the last event, if the stream ended without a terminator."""
        return self._consume(len(self._buffer))

    def _consume(self, size: int) -> list[Event]:
        whole = bytes(self._buffer[:size])
        del self._buffer[:size]
        return read_events(whole)


def _normalise_newlines(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _parse_regular_stream(body: bytes) -> list[Event]:
    """Parse a stream without quirks in one call of the JSON parser, for speed. Return [] for any other."""
    if is_dense(body):
        return []
    if body.startswith(b"{"):
        payloads = body.split(b"\n")
    else:
        before, *payloads = _PLAIN_SEPARATOR.split(b"\n\n" + body)
        if before or not payloads:
            return []
    done = payloads[-1] == DONE_PAYLOAD
    if done:
        payloads.pop()
    try:
        events: list[Event] = parse_strict_json(b"[%b]" % b",".join(payloads))
    except orjson.JSONDecodeError:
        return []
    if len(events) != len(payloads) or set(map(type, events)) != {dict}:
        return []
    if body.startswith(b"event") and not all(type(event) is dict and "type" in event for event in events):
        return []
    return [*events, Signal.DONE] if done else events


def _parse_any_stream(body: bytes) -> Iterator[Event]:
    for block in body.split(b"\n\n"):
        name = b""
        data: list[tuple[bytes, bytes]] = []  # each payload line, after its event's name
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
        joined = _parse_event(name, b"\n".join(line for _, line in data)) if len(data) > 1 else None
        events = [joined] if type(joined) is dict else [_parse_event(name, line) for name, line in data]
        yield from (event for event in events if event is not None)


def _parse_event(name: bytes, payload: bytes) -> Event | None:
    """Parse one payload. Return None if it carries nothing, such as a keep-alive."""
    payload = payload.strip()
    if payload == DONE_PAYLOAD:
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


def named_event(kind: str, **fields: object) -> bytes:
    """Write a server-sent event whose name is also its `type`."""
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), orjson.dumps({"type": kind, **fields}))
