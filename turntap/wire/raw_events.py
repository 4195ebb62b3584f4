"""Split a stream into events that keep their bytes, so that each can be passed on as it came or edited."""

import json
import re
from codecs import BOM_UTF8

import orjson

from turntap.wire.events import Event, Signal, read_events
from turntap.wire.json_values import parse_json
from turntap.wire.types import Json

_LINE_END = re.compile(rb"\r\n?|\n")
_PLAIN_EVENT = re.compile(rb"(?:event: (?!error)[\w.]++\n)?data: (\{[^\r\n]*+)\n\n|(\{[^\r\n]*+)\n")
_PAYLOAD_STARTS = (b"data:", b"error:", b"{")
_LINE_WITH_DATA = re.compile(rb"[\r\n][ \t]*+data:")
_SEARCH_STEP = 2**16  # no other thread runs during one search


class EventSplitter:
    """Cuts a stream into pieces that hold one event or none. Joined, the pieces are the stream.

    An event ends with the line that completes its payload, since some servers leave out the blank line. So
    blank lines that come later are a piece of their own.
    """

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._line_start = 0  # of the first line that has not been looked at
        self._searched = 0  # no line ends between `_line_start` and here
        self._has_payload = False  # an earlier line of this event began one

    def __len__(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> list[tuple[bytes, Event | None]]:
        """Return each piece that `data` completes, with its event."""
        buffer, start = self._buffer, 0
        buffer += data
        pieces: list[tuple[bytes, Event | None]] = []
        while start < len(buffer):
            found = (self._searched == start and self._match_plain(start)) or self._read_lines(start)
            if not found:
                break
            end, event = found
            pieces.append((bytes(buffer[start:end]), event))
            start = self._line_start = self._searched = end
            self._has_payload = False
        del buffer[:start]
        self._line_start -= start
        self._searched -= start
        return pieces

    def close(self) -> tuple[bytes, Event | None]:
        """Return what is left: a last event that has no line end, or a part of one."""
        rest = self.take_rest()
        return rest, _read_one(rest)

    def take_rest(self) -> bytes:
        rest = bytes(self._buffer)
        self._buffer.clear()
        self._line_start = self._searched = 0
        return rest

    def _match_plain(self, start: int) -> tuple[int, Event] | None:
        """Read an event in the usual framing, fast."""
        if not (found := _PLAIN_EVENT.match(self._buffer, start, start + _SEARCH_STEP)):
            return None
        try:
            event: Json = orjson.loads(found[1] or found[2])
        except orjson.JSONDecodeError:
            return None
        return None if "type" not in event and found[0].startswith(b"event") else (found.end(), event)

    def _read_lines(self, start: int) -> tuple[int, Event | None] | None:
        buffer = self._buffer
        while self._searched < len(buffer):
            if not (ending := _LINE_END.search(buffer, self._searched, self._searched + _SEARCH_STEP)):
                self._searched = min(self._searched + _SEARCH_STEP, len(buffer))
                continue
            line, end = buffer[self._line_start : ending.start()], ending.end()
            is_rest_of_crlf = not line and buffer[start:end].endswith(b"\r\n") and end - self._line_start == 1
            self._line_start = self._searched = end
            if not line and not is_rest_of_crlf:
                return end, _read_one(bytes(buffer[start:end]))
            if not self._has_payload and line.lstrip(BOM_UTF8 + b" \t").startswith(_PAYLOAD_STARTS):
                self._has_payload = True
                event = _read_one(bytes(buffer[start:end]))
                if event and (event is not Signal.GARBLED or line.startswith(b"{")):
                    blank = _LINE_END.match(buffer, end)
                    return blank.end() if blank else end, event
        return None


def _read_one(raw: bytes) -> Event | None:
    events = read_events(raw)
    return Signal.GARBLED if len(events) > 1 else next(iter(events), None)


def parse_payload(raw: bytes) -> Json:
    """Parse the JSON object in an event or a document. Raises ValueError."""
    payload = raw[slice(*_find_payload(raw))]
    if b"\n" in payload or b"\r" in payload:
        payload = _LINE_WITH_DATA.sub(b"\n", payload)
    parsed: Json = parse_json(payload)
    return parsed


def replace_payload(raw: bytes, payload: Json) -> bytes:
    """Put another JSON object in an event, and keep its framing."""
    start, end = _find_payload(raw)
    try:
        written = orjson.dumps(payload)
    except orjson.JSONEncodeError:  # it holds half a surrogate pair
        written = json.dumps(payload, allow_nan=False).encode()
    return raw[:start] + written + raw[end:]


def _find_payload(raw: bytes) -> tuple[int, int]:
    starts_with_payload = raw.lstrip(BOM_UTF8 + b" \t\r\n").startswith(_PAYLOAD_STARTS)
    data = None if starts_with_payload else _LINE_WITH_DATA.search(raw)
    return raw.index(b"{", data.end() if data else 0), raw.rindex(b"}") + 1
