"""One request to our server, with the methods that answer it, and the interface of its handler."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Protocol

from turntap.http.headers import LAST_CHUNK, Headers, encode_chunk, encode_head, has_no_body, header

FormatError = Callable[[str, str, str], bytes]
"""Takes a request's method and target, and a message. Returns the JSON body of an error reply."""

_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_log = logging.getLogger(__name__)


class RequestHandler(Protocol):
    def on_upload(self, data: bytes, *, last: bool) -> None:
        """Take a piece of the request's body."""

    def on_download_blocked(self, blocked: bool) -> None:
        """Learn that the client has stopped reading the reply, or reads it again."""

    def on_disconnect(self, *, stopped: bool) -> None:
        """Learn that the client hung up, or that the server is stopping, before the reply was finished."""


@dataclass(slots=True)
class ServerRequest:
    """Answer it with `start`, `write` and `finish`, or in one call with `answer` or `refuse`."""

    method: str
    target: str
    headers: Headers
    version: str
    keep_alive: bool
    connection_id: str
    _transport: asyncio.Transport
    _on_answered: Callable[[], None]
    _format_error: FormatError
    handler: RequestHandler | None = None
    unread: list[bytes] = field(default_factory=list)  # body that the handler has not yet been given
    received: bool = False  # the whole request has arrived
    replying: bool = False
    finished: bool = False
    _unsent_head: bytes = b""
    _chunked: bool = False

    def send_100_continue(self) -> None:
        """Ask for the body, if the client is waiting to be asked."""
        if (header(self.headers, "expect") or "").lower() == "100-continue":
            self._send(b"HTTP/1.1 100 Continue\r\n\r\n")

    def pause_upload(self, paused: bool) -> None:
        set_reading_paused(self._transport, paused)

    def start(self, status: int, reason: str, headers: Headers) -> None:
        """Begin the reply. Its head goes out with the first `write` or `finish`."""
        framing: Headers = []
        if header(headers, "content-length") is None and not has_no_body(self.method, status):
            if self.version == "1.1":
                self._chunked = True
                framing.append(("Transfer-Encoding", "chunked"))
            else:
                self.keep_alive = False  # only the close can end the body
        self.keep_alive &= self.received
        if not self.keep_alive or self.version != "1.1":
            framing.append(("Connection", "keep-alive" if self.keep_alive else "close"))
        self.replying = True
        self._unsent_head = encode_head(f"HTTP/1.1 {status} {reason}", headers + framing)

    def write(self, data: bytes) -> None:
        self._send(encode_chunk(data) if self._chunked else data)

    def finish(self, data: bytes = b"", *, whole: bool = True) -> None:
        """Send the last of the body. A reply that is not `whole` is then broken off, as by `abort`."""
        if not whole:
            self.write(data)
            self.abort()
            return
        self._send(encode_chunk(data) + LAST_CHUNK if self._chunked else data)
        self.finished, self.handler = True, None
        self._on_answered()

    def abort(self) -> None:
        """Close the connection after what was written, without ending the reply."""
        self.finished, self.handler = True, None
        self._transport.close()

    def answer(self, status: int, headers: Headers, body: bytes) -> None:
        self.start(status, reason_phrase(status), [*headers, ("Content-Length", str(len(body)))])
        self.finish(b"" if has_no_body(self.method, status) else body)

    def refuse(self, status: int, code: str, message: str) -> None:
        """Answer with an error of our own, marked as ours."""
        _log.debug("connection %s: refused with %d %s", self.connection_id, status, code)
        body = self._format_error(self.method, self.target, message)
        self.answer(status, [("Content-Type", "application/json"), ("X-Turntap-Error", code)], body)

    def _send(self, data: bytes) -> None:
        if self._unsent_head:
            data, self._unsent_head = self._unsent_head + data, b""
        if data and not self._transport.is_closing():
            self._transport.write(data)


def reason_phrase(status: int) -> str:
    return _PHRASES.get(status, "")


def set_reading_paused(transport: asyncio.Transport, paused: bool) -> None:
    if transport.is_closing():
        return
    if paused:
        transport.pause_reading()
    else:
        transport.resume_reading()
