"""mitmproxy's flow files: one typed netstring for each flow.

They are read without mitmproxy, which needs a newer Python than we do, and a large install.
"""

from collections.abc import Callable, Iterator
from io import BufferedReader
from itertools import count
from typing import Any

from pydantic import BaseModel

from turntap.export.captures import Captures
from turntap.export.entries import reading
from turntap.http.headers import Headers
from turntap.wire.exchange import Exchange
from turntap.wire.values import as_object

_MAX_DEPTH = 50
_LENGTH_DIGITS = 12
_PIECE = 1 << 24  # a false length must not make us ask for that much memory
_SCALARS: dict[bytes, Callable[[bytes], Any]] = {
    b",": bytes,
    b";": lambda data: data.decode(errors="replace"),
    b"#": int,
    b"^": float,
    b"!": lambda data: data == b"true",
    b"~": lambda _: None,
}


class _Message(BaseModel):
    headers: list[tuple[bytes, bytes]]
    content: bytes | None
    timestamp_start: float
    timestamp_end: float | None

    def lines(self) -> Headers:
        return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in self.headers]


class _Request(_Message):
    method: str
    scheme: str
    host: str
    port: int
    path: bytes

    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if (self.scheme, self.port) in (("http", 80), ("https", 443)) else f":{self.port}"
        return f"{self.scheme}://{host}{port}/{self.path.decode(errors='replace').removeprefix('/')}"


class _Response(_Message):
    status_code: int


class _Error(BaseModel):
    msg: str
    timestamp: float


class _Connection(BaseModel):
    id: str


class _Flow(BaseModel):
    request: _Request
    response: _Response | None
    error: _Error | None
    client_conn: _Connection


def read_flows(name: str, file: BufferedReader, captures: Captures) -> Iterator[Exchange]:
    """Flows of TCP, UDP and DNS are passed over."""
    for number in count(1):
        if not file.peek(1):
            return
        with reading(f"{name}, flow {number}"):
            state, _ = _value_at(_next_netstring(file), 0, _MAX_DEPTH)
            if as_object(state).get("type", "http") == "http":
                flow = _Flow.model_validate(state)
                error = flow.error.msg if flow.error else None
                if found := captures.adopt(_seen(flow), flow.request.url(), error):
                    yield found


def _seen(flow: _Flow) -> Exchange:
    request, response = flow.request, flow.response
    exchange = Exchange(
        connection=f"mitm.{flow.client_conn.id}",
        method=request.method,
        path="",
        request_headers=request.lines(),
        request_body=request.content or b"",
        started=request.timestamp_start,
        ended=flow.error.timestamp if flow.error else request.timestamp_start,
    )
    if response:
        exchange.status, exchange.response_headers = response.status_code, response.lines()
        exchange.response_body = response.content or b""
        exchange.first_byte = response.timestamp_start if response.content else None
        exchange.ended = max(exchange.ended, response.timestamp_end or response.timestamp_start)
    return exchange


def _next_netstring(file: BufferedReader) -> bytes:
    data = bytearray(file.read(1))
    while data.isdigit() and len(data) <= _LENGTH_DIGITS and (more := file.read(1)):
        data += more
    if not (data.endswith(b":") and data[:-1].isdigit()):
        raise ValueError("it does not begin with its length")
    size = len(data) + int(data[:-1]) + 1
    while len(data) < size:
        if not (more := file.read(min(size - len(data), _PIECE))):
            raise ValueError("the file breaks off there")
        data += more
    return bytes(data)


def _value_at(data: bytes, at: int, depth: int) -> tuple[Any, int]:
    """The value, and where it ends."""
    length, colon, _ = data[at : at + _LENGTH_DIGITS + 1].partition(b":")
    if not (colon and length.isdigit() and depth):
        raise ValueError("it is damaged")
    start = at + len(length) + 1
    end = start + int(length)
    tag = data[end : end + 1]
    if tag in _SCALARS:
        return _SCALARS[tag](data[start:end]), end + 1
    items = []
    while start < end:
        item, start = _value_at(data, start, depth - 1)
        items.append(item)
    if start != end or tag not in (b"]", b"}"):
        raise ValueError("it is damaged")
    return items if tag == b"]" else dict(zip(map(str, items[::2]), items[1::2], strict=False)), end + 1
