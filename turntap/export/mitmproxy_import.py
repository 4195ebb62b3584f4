"""Import mitmproxy's flow files, which hold one typed netstring for each flow.

They are read without mitmproxy, which needs a newer Python than we do, and a large install.
"""

from collections.abc import Callable, Iterator
from io import BufferedReader
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from turntap.export.captures import CaptureConverter
from turntap.export.validation import locate_errors
from turntap.http.headers import Headers
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import as_object

_MAX_DEPTH = 50
_MAX_LENGTH_DIGITS = 12
_MAX_READ = 1 << 24  # a false length must not make us ask for that much memory
_SCALAR_PARSERS: dict[bytes, Callable[[bytes], Any]] = {
    b",": bytes,
    b";": lambda data: data.decode(errors="replace"),
    b"#": int,
    b"^": float,
    b"!": lambda data: data == b"true",
    b"~": lambda _: None,
}


class _MitmMessage(BaseModel):
    headers: list[tuple[bytes, bytes]]
    content: bytes | None
    timestamp_start: float
    timestamp_end: float | None

    def text_headers(self) -> Headers:
        return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in self.headers]


class _MitmRequest(_MitmMessage):
    method: str
    scheme: str
    host: str
    port: int
    path: bytes

    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if (self.scheme, self.port) in (("http", 80), ("https", 443)) else f":{self.port}"
        return f"{self.scheme}://{host}{port}/{self.path.decode(errors='replace').removeprefix('/')}"


class _MitmResponse(_MitmMessage):
    status_code: int


class _MitmFailure(BaseModel):
    msg: str
    timestamp: float


class _MitmFlow(BaseModel):
    request: _MitmRequest
    response: _MitmResponse | None
    error: _MitmFailure | None
    connection: str = Field(validation_alias=AliasPath("client_conn", "id"))


def read_flows(name: str, file: BufferedReader, converter: CaptureConverter) -> Iterator[Exchange]:
    """Yield the file's exchanges with a model. Flows of TCP, UDP and DNS are skipped."""
    number = 0
    while file.peek(1):
        number += 1
        with locate_errors(f"{name}, flow {number}"):
            state, _ = _parse_netstring(_read_netstring(file), 0, _MAX_DEPTH)
            if as_object(state).get("type", "http") == "http":
                flow = _MitmFlow.model_validate(state)
                error = flow.error.msg if flow.error else None
                if exchange := converter.convert(_captured_exchange(flow), flow.request.url(), error):
                    yield exchange


def _captured_exchange(flow: _MitmFlow) -> Exchange:
    request, response = flow.request, flow.response
    started = request.timestamp_start
    ended = flow.error.timestamp if flow.error else started
    exchange = Exchange(method=request.method, path="", started=started, ended=ended)
    exchange.connection = f"mitm.{flow.connection}"
    exchange.request_headers, exchange.request_body = request.text_headers(), request.content or b""
    if response:
        exchange.status, exchange.response_headers = response.status_code, response.text_headers()
        exchange.response_body = response.content or b""
        exchange.first_byte = response.timestamp_start if response.content else None
        exchange.ended = max(exchange.ended, response.timestamp_end or response.timestamp_start)
    return exchange


def _read_netstring(file: BufferedReader) -> bytes:
    """Read the next `LENGTH:PAYLOAD` and the byte after it, which gives its type."""
    data = bytearray(file.read(1))
    while data.isdigit() and len(data) <= _MAX_LENGTH_DIGITS and file.peek(1):
        data += file.read(1)
    if not (data.endswith(b":") and data[:-1].isdigit()):
        raise ValueError("it does not begin with its length")
    size = len(data) + int(data[:-1]) + 1
    while len(data) < size:
        if not file.peek(1):
            raise ValueError("the file breaks off there")
        data += file.read(min(size - len(data), _MAX_READ))
    return bytes(data)


def _parse_netstring(data: bytes, offset: int, depth_left: int) -> tuple[Any, int]:
    """Return the value that starts at `offset`, and the offset after it."""
    length, colon, _ = data[offset : offset + _MAX_LENGTH_DIGITS + 1].partition(b":")
    if not (colon and length.isdigit() and depth_left):
        raise ValueError("it is damaged")
    start = offset + len(length) + 1
    end = start + int(length)
    tag = data[end : end + 1]
    if tag in _SCALAR_PARSERS:
        return _SCALAR_PARSERS[tag](data[start:end]), end + 1
    items = []
    while start < end:
        item, start = _parse_netstring(data, start, depth_left - 1)
        items.append(item)
    if start != end or tag not in (b"]", b"}"):
        raise ValueError("it is damaged")
    value = items if tag == b"]" else dict(zip(map(str, items[::2]), items[1::2], strict=False))
    return value, end + 1
