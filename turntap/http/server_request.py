"""A request as its handler sees it."""

from http import HTTPStatus
from typing import TYPE_CHECKING, Protocol

from turntap.http.headers import LAST_CHUNK, Headers, as_chunk, has_no_body, head, header
from turntap.wire.apis import detect_api, error_body

if TYPE_CHECKING:
    from turntap.http.server_connection import Connection


class Handler(Protocol):
    def on_upload(self, data: bytes, *, last: bool) -> None: ...

    def on_download_blocked(self, blocked: bool) -> None: ...

    def on_leave(self, *, stopped: bool) -> None:
        """The client hung up, or the server is stopping, before the reply was finished."""


class ServerRequest:
    """One request, and the means to answer it."""

    def __init__(
        self, connection: "Connection", method: str, target: str, headers: Headers, version: str
    ) -> None:
        self.method = method
        self.target = target
        self.headers = headers
        self.connection_id = connection.id
        self.replying = False
        self.handler: Handler | None = None
        self.unread: list[bytes] = []
        self.received = self.finished = self.keep_alive = False
        self._connection = connection
        self._transport = connection.transport
        self._version = version
        self._head = b""
        self._chunked = False

    def invite_body(self) -> None:
        if (header(self.headers, "expect") or "").lower() == "100-continue":
            self._send(b"HTTP/1.1 100 Continue\r\n\r\n")

    def hold_upload(self, held: bool) -> None:
        if not self._transport.is_closing():
            self._transport.pause_reading() if held else self._transport.resume_reading()

    def start(self, status: int, reason: str, headers: Headers) -> None:
        """The head goes out with the first `write` or `finish`."""
        framing: Headers = []
        if header(headers, "content-length") is None and not has_no_body(self.method, status):
            self._chunked = self._version == "1.1"
            self.keep_alive &= self._chunked
            framing = [("Transfer-Encoding", "chunked")] * self._chunked
        self.keep_alive &= self.received
        if not self.keep_alive or self._version != "1.1":
            framing.append(("Connection", "keep-alive" if self.keep_alive else "close"))
        self.replying = True
        self._head = head(f"HTTP/1.1 {status} {reason}", headers + framing)

    def write(self, data: bytes) -> None:
        self._send(as_chunk(data) if self._chunked else data)

    def finish(self, data: bytes = b"") -> None:
        self._send(as_chunk(data) + LAST_CHUNK if self._chunked else data)
        self.finished, self.handler = True, None
        self._connection.advance()

    def cut(self) -> None:
        """Close the connection after what was written, without ending the reply."""
        self.finished, self.handler = True, None
        self._connection.close()

    def answer(self, status: int, headers: Headers, body: bytes) -> None:
        self.start(status, reason_for(status), [*headers, ("Content-Length", str(len(body)))])
        self.finish(b"" if has_no_body(self.method, status) else body)

    def refuse(self, status: int, code: str, message: str) -> None:
        """An error of our own, in the shape that this client expects, and marked as ours."""
        body = error_body(detect_api(self.method, self.target), f"turntap: {message}")
        self.answer(status, [("Content-Type", "application/json"), ("X-Turntap-Error", code)], body)

    def _send(self, data: bytes) -> None:
        if self._head:
            data, self._head = self._head + data, b""
        if data and not self._transport.is_closing():
            self._transport.write(data)


def reason_for(status: int) -> str:
    try:
        return HTTPStatus(status).phrase
    except ValueError:
        return ""
