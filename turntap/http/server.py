"""An HTTP/1.1 server: it accepts connections, parses their requests, and gives each one to a handler."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Protocol, cast

import httptools

from turntap.http.access import AccessPolicy
from turntap.http.address import listen_error
from turntap.http.headers import (
    LAST_CHUNK,
    Headers,
    encode_chunk,
    encode_head,
    has_no_body,
    header,
    without_headers,
)
from turntap.http.target import mask_target
from turntap.http.transport import set_reading_paused

_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_BACKLOG = 4096
_MAX_HEAD = 256 << 10
_LINGER = 10.0  # seconds of silence: a client that is still sending reads our answer only if we read on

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
    connection: "_ServerConnection"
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
        set_reading_paused(self.connection.transport, paused)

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
        self.connection.advance()

    def abort(self) -> None:
        """Close the connection after what was written, without ending the reply."""
        self.finished, self.handler = True, None
        self.connection.close_after(self)

    def answer(self, status: int, headers: Headers, body: bytes) -> None:
        self.start(status, reason_phrase(status), [*headers, ("Content-Length", str(len(body)))])
        self.finish(b"" if has_no_body(self.method, status) else body)

    def refuse(self, status: int, code: str, message: str) -> None:
        """Answer with an error of our own, marked as ours."""
        _log.debug("connection %s: refused with %d %s", self.connection.id, status, code)
        body = self.connection.server.format_error(self, message)
        self.answer(status, [("Content-Type", "application/json"), ("X-Turntap-Error", code)], body)

    def _send(self, data: bytes) -> None:
        if self._unsent_head:
            data, self._unsent_head = self._unsent_head + data, b""
        transport = self.connection.transport
        if data and not transport.is_closing():
            transport.write(data)


def reason_phrase(status: int) -> str:
    return _PHRASES.get(status, "")


@dataclass
class Server:
    """`accept` gets each request that the policy lets in, and returns its handler or answers it at once."""

    accept: Callable[[ServerRequest], RequestHandler | None]
    policy: AccessPolicy = field(default_factory=AccessPolicy)
    format_error: Callable[[ServerRequest, str], bytes] = lambda request, message: b"{}"  # a refusal's JSON
    is_stopping: Callable[[], bool] = lambda: False
    name: str = ""  # begins the id of each connection
    accepted: int = 0
    connections: set["_ServerConnection"] = field(default_factory=set)

    async def listen(self, host: str, port: int, flag: str = "--port") -> int:
        """Start to listen. Return the port, which the system chooses where 0 is given. An error names `flag`."""
        loop, new_connection = asyncio.get_running_loop(), lambda: _ServerConnection(self)
        try:
            self._listener = await loop.create_server(new_connection, host, port, backlog=_BACKLOG)
        except OSError as error:
            raise listen_error(error, host, port, flag) from None
        return int(self._listener.sockets[0].getsockname()[1])

    async def aclose(self) -> None:
        self._listener.close()
        for connection in list(self.connections):
            connection.drop_requests(stopped=True)
            connection.transport.abort()
        await self._listener.wait_closed()


class _ServerConnection(asyncio.Protocol):
    """One client's connection. Pipelined requests are answered in order. httptools calls the `on_` methods."""

    def __init__(self, server: Server) -> None:
        server.accepted += 1
        self.id = f"{server.name}.{server.accepted}"
        self.server = server
        self._parser = httptools.HttpRequestParser(self)
        self._requests: deque[ServerRequest] = deque()
        self._target = b""
        self._headers: Headers = []
        self._in_head = True
        self._head = b""  # the reads so far of a head that is not yet whole
        self._raw_target: str | None = None  # where the parser was given a masked one
        self._download_blocked = self._upload_open = False
        self._linger_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.server.connections.add(self)
        _log.debug("connection %s: accepted", self.id)

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._in_head:  # not a trailer
            self._headers.append((name.decode("latin-1"), value.decode("latin-1")))

    def on_headers_complete(self) -> None:
        parser = self._parser
        if not parser.should_upgrade():
            method, target = parser.get_method().decode(), self._raw_target or self._target.decode("latin-1")
            version, keep_alive = parser.get_http_version(), parser.should_keep_alive()
            self._requests.append(ServerRequest(method, target, self._headers, version, keep_alive, self))
            self._target, self._headers, self._in_head = b"", [], False
            self._head, self._raw_target = b"", None

    def on_body(self, data: bytes) -> None:
        self._requests[-1].unread.append(data)

    def on_message_complete(self) -> None:
        if not self._in_head:
            self._requests[-1].received = self._in_head = True

    def data_received(self, data: bytes) -> None:
        if self._linger_timer:
            self._linger()
            return
        if self._in_head:
            self._head += data
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError as error:
            self._reject(400, f"The request is not valid HTTP ({error}). Use an http:// base URL.")
            return
        if self._in_head and len(self._head) > _MAX_HEAD:
            self._reject(431, f"The request's headers are over {_MAX_HEAD >> 10} KB. Send fewer.")
            return
        if len(self._requests) > 1:
            self.transport.pause_reading()
        self._serve()

    def _parse(self, data: bytes) -> bytes:
        """Feed the parser. Return the bytes that must be fed again."""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            # Java's client offers HTTP/2 with every request. Declining means reading on in HTTP/1.1.
            method, target = self._parser.get_method().decode(), self._target.decode("latin-1")
            if method == "CONNECT":
                raise httptools.HttpParserError("turntap is a base URL, not an HTTPS_PROXY") from None
            head = encode_head(f"{method} {target} HTTP/1.1", without_headers(self._headers, "upgrade"))
            self._parser, self._target, self._headers = httptools.HttpRequestParser(self), b"", []
            (head_end,) = upgrade.args
            return head + data[head_end:]
        except httptools.HttpParserInvalidURLError:
            if self._head and b"\n" not in self._head.lstrip():
                return b""  # the parser repeats its error at each read, until the line is whole
            masked = mask_target(self._head)
            if masked is None or self._raw_target:
                raise
            self._parser, self._target = httptools.HttpRequestParser(self), b""
            head, self._raw_target = masked
            return head
        return b""

    def _serve(self) -> None:
        """Give the first request's handler what has arrived of its body."""
        if not self._requests or self.transport.is_closing():
            return
        request = self._requests[0]
        if request.handler is None:
            handler = self._admit(request)
            if request.finished:
                return
            request.handler = handler
        elif not request.unread and not (request.received and self._upload_open):
            return
        data = b"".join(request.unread)
        request.unread.clear()
        self._upload_open = not request.received
        if request.handler:
            request.handler.on_upload(data, last=request.received)
        if self._download_blocked and request.handler:
            request.handler.on_download_blocked(True)

    def _admit(self, request: ServerRequest) -> RequestHandler | None:
        refusal = self.server.policy.check(request.target, request.headers)
        if refusal:
            request.refuse(*refusal)
            return None
        request.headers = self.server.policy.without_token(request.headers)
        return self.server.accept(request)

    def advance(self) -> None:
        """Move on from the first request, which has been answered."""
        request = self._requests.popleft()
        if self.transport.is_closing():
            return
        if len(self._requests) <= 1:
            self.transport.resume_reading()
        if not (request.received and request.keep_alive):
            self.close_after(request)
        elif self._requests:
            asyncio.get_running_loop().call_soon(self._serve)

    def close_after(self, request: ServerRequest) -> None:
        """Close, but first let an unfinished upload end: a reset could cost the client our answer."""
        if request.received or self.transport.is_closing():
            self.transport.close()
        else:
            self.transport.resume_reading()
            self._linger()
            self.transport.write_eof()

    def _linger(self) -> None:
        if self._linger_timer:
            self._linger_timer.cancel()
        self._linger_timer = asyncio.get_running_loop().call_later(_LINGER, self.transport.close)

    def _reject(self, status: int, message: str) -> None:
        """Refuse bytes that cannot be parsed, unless a reply is already under way."""
        replying = bool(self._requests) and self._requests[0].replying
        self.drop_requests(stopped=False)
        if replying:
            self.transport.close()
        else:
            self._requests.append(ServerRequest("GET", "/", [], "1.1", keep_alive=False, connection=self))
            self._requests[0].refuse(status, "bad_request", message)

    def drop_requests(self, *, stopped: bool) -> None:
        request = self._requests[0] if self._requests else None
        self._requests.clear()
        if request and request.handler:
            handler, request.handler = request.handler, None  # it refers back, and may hold a large body
            handler.on_disconnect(stopped=stopped or self.server.is_stopping())

    def pause_writing(self) -> None:
        self._set_download_blocked(True)

    def resume_writing(self) -> None:
        self._set_download_blocked(False)

    def _set_download_blocked(self, blocked: bool) -> None:
        self._download_blocked = blocked
        if self._requests and (handler := self._requests[0].handler):
            handler.on_download_blocked(blocked)

    def eof_received(self) -> None:
        self.drop_requests(stopped=False)

    def connection_lost(self, error: Exception | None) -> None:
        self.server.connections.discard(self)
        if self._linger_timer:
            self._linger_timer.cancel()
        self.drop_requests(stopped=False)
        del self._parser  # it refers back to us
        _log.debug("connection %s: closed", self.id)
