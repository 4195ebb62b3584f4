"""One client's connection: its bytes, parsed into visits."""

import asyncio
from collections import deque
from typing import TYPE_CHECKING, cast

import httptools

from turntap.http.headers import Headers, head, without
from turntap.http.server_request import ServerRequest

if TYPE_CHECKING:
    from turntap.http.server import Server

_MAX_HEAD = 256 << 10
_LINGER = 10.0  # a client that is still sending reads our answer only if we read on


class Connection(asyncio.Protocol):
    """The `on_` methods are httptools' callbacks. Requests sent without waiting are answered in order."""

    transport: asyncio.Transport

    def __init__(self, server: "Server") -> None:
        server.accepted += 1
        self.id = f"{server.name}.{server.accepted}"
        self._server = server
        self._parser = httptools.HttpRequestParser(self)
        self._visits: deque[ServerRequest] = deque()
        self._target = b""
        self._headers: Headers = []
        self._in_head = True
        self._head_size = 0
        self._blocked = self._upload_open = False
        self._lingering: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._server.connections.add(self)

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._in_head:
            self._headers.append((name.decode("latin-1"), value.decode("latin-1")))

    def on_headers_complete(self) -> None:
        parser = self._parser
        if not parser.should_upgrade():
            method, target = parser.get_method().decode(), self._target.decode("latin-1")
            visit = ServerRequest(self, method, target, self._headers, parser.get_http_version())
            visit.keep_alive = parser.should_keep_alive()
            self._visits.append(visit)
            self._target, self._headers, self._in_head, self._head_size = b"", [], False, 0

    def on_body(self, data: bytes) -> None:
        self._visits[-1].unread.append(data)

    def on_message_complete(self) -> None:
        if not self._in_head:
            self._visits[-1].received = self._in_head = True

    def data_received(self, data: bytes) -> None:
        if self._lingering:
            return None
        if self._in_head:
            self._head_size += len(data)
        try:
            while data:
                data = self._feed(data)
        except httptools.HttpParserError as error:
            return self._reject(400, f"The request is not valid HTTP ({error}). Use an http:// base URL.")
        if self._in_head and self._head_size > _MAX_HEAD and self._target:
            return self._reject(431, f"The request's headers are over {_MAX_HEAD >> 10} KB. Send fewer.")
        if len(self._visits) > 1:
            self.transport.pause_reading()
        return self._serve()

    def _feed(self, data: bytes) -> bytes:
        """Returns what must be fed again."""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            # Java's client offers HTTP/2 with every request. Declining means reading on in HTTP/1.1.
            method = self._parser.get_method().decode()
            if method == "CONNECT":
                raise httptools.HttpParserError("turntap is a base URL, not an HTTPS_PROXY") from None
            plain = head(
                f"{method} {self._target.decode('latin-1')} HTTP/1.1", without(self._headers, "upgrade")
            )
            self._parser, self._target, self._headers = httptools.HttpRequestParser(self), b"", []
            return plain + data[upgrade.args[0] :]
        return b""

    def _serve(self) -> None:
        if not self._visits or self.transport.is_closing():
            return
        visit = self._visits[0]
        if visit.handler is None:
            handler = self._server.accept(visit)
            if visit.finished:
                return
            visit.handler = handler
        elif not visit.unread and not (visit.received and self._upload_open):
            return
        data = b"".join(visit.unread)
        visit.unread.clear()
        self._upload_open = not visit.received
        if visit.handler:
            visit.handler.on_upload(data, last=visit.received)
        if self._blocked and visit.handler:
            visit.handler.on_download_blocked(True)

    def advance(self) -> None:
        """The first request has been answered."""
        visit = self._visits.popleft()
        if self.transport.is_closing():
            return
        if len(self._visits) <= 1:
            self.transport.resume_reading()
        if not visit.received:
            self._linger()
        elif not visit.keep_alive:
            self.close()
        elif self._visits:
            asyncio.get_running_loop().call_soon(self._serve)

    def _reject(self, status: int, message: str) -> None:
        replying = bool(self._visits) and self._visits[0].replying
        self.leave(stopped=False)
        if replying:
            self.close()
        else:
            self._visits.append(ServerRequest(self, "GET", "/", [], "1.1"))
            self._visits[0].refuse(status, "bad_request", message)

    def _linger(self) -> None:
        self._lingering = asyncio.get_running_loop().call_later(_LINGER, self.close)
        self.transport.write_eof()

    def close(self) -> None:
        self._visits.clear()
        self.transport.close()

    def leave(self, *, stopped: bool) -> None:
        visit = self._visits[0] if self._visits else None
        self._visits.clear()
        if visit and (handler := visit.handler):
            visit.handler = None  # it refers back, and may hold a large body
            handler.on_leave(stopped=stopped or self._server.is_stopping())

    def pause_writing(self) -> None:
        self._set_blocked(True)

    def resume_writing(self) -> None:
        self._set_blocked(False)

    def _set_blocked(self, blocked: bool) -> None:
        self._blocked = blocked
        if self._visits and (handler := self._visits[0].handler):
            handler.on_download_blocked(blocked)

    def eof_received(self) -> None:
        self.leave(stopped=False)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        if self._lingering:
            self._lingering.cancel()
        self.leave(stopped=False)
        del self._parser  # it refers back to us
