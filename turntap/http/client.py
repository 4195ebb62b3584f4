"""An HTTP/1.1 client that adds nothing: no retries, redirects, cookies, deadlines or limit on connections.

It works by callbacks, one for each read from the socket, since a coroutine step for every event of every
stream would be most of the proxy's cost.
"""

import asyncio
import socket
import ssl
import time
from typing import Protocol, cast

import httptools

from turntap.http.headers import LAST_CHUNK, Headers, as_chunk, has_no_body, head, header
from turntap.stacks.upstream import Upstream
from turntap.wire.exchange import Ending

_MAX_IDLE = 4.0  # llama.cpp and uvicorn close an idle connection after 5 s
_STALE_WITHIN = 0.5  # a close that crossed our request on the wire shows within a round trip
_RESET_POLL = 0.005
_FASTEST_RESTART = 2.0
_CONNECT_TIMEOUT = 30.0


class Receiver(Protocol):
    def on_head(self, status: int, reason: str, headers: Headers) -> None:
        """Always followed at once by `on_body` or `on_end`."""

    def on_body(self, data: bytes) -> None: ...

    def on_end(self, data: bytes, ending: Ending, fault: str | None) -> None:
        """`data` is the last of the body."""

    def on_upload_blocked(self, blocked: bool) -> None: ...


class Client:
    def __init__(self, upstream: Upstream) -> None:
        self.upstream = upstream
        self._tls = ssl.create_default_context() if upstream.tls else None
        self._host = ("Host", upstream.authority)
        self._open: set[_Connection] = set()
        self._idle: dict[_Connection, float] = {}
        self._era = 0
        self._doubt_from = float("inf")

    def send(
        self, method: str, path: str, headers: Headers, body: bytes | None, receiver: Receiver
    ) -> "Transfer":
        """The headers must state the body's framing. With None, the body follows through `Transfer.upload`."""
        headers = [self._host, *headers]
        if self.upstream.basic_auth and header(headers, "authorization") is None:
            headers += self.upstream.login()
        request = head(f"{method} {self.upstream.target(path)} HTTP/1.1", headers)
        chunked = body is None and header(headers, "transfer-encoding") is not None
        parts = [request, body] if body else [request]
        transfer = Transfer(self, method, parts, receiver, uploading=body is None, chunked=chunked)
        # A streamed body cannot be sent twice, so it never risks a stale connection.
        transfer.start(None if body is None else self._take_idle())
        return transfer

    def era(self) -> int:
        """Changes whenever the server may have restarted. While a connection to it lasts, it has not."""
        if not self._open and time.monotonic() >= self._doubt_from:
            self._era, self._doubt_from = self._era + 1, float("inf")
        return self._era

    def close(self) -> None:
        for connection in list(self._open):
            connection.transport.abort()

    async def connect(self) -> "_Connection":
        loop, upstream = asyncio.get_running_loop(), self.upstream
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                _, made = await loop.create_connection(
                    lambda: _Connection(self), upstream.host, upstream.port, ssl=self._tls
                )
        except OSError:
            self._doubt_from = 0.0
            raise
        return made

    def _take_idle(self) -> "_Connection | None":
        while self._idle:
            connection, since = self._idle.popitem()
            if time.monotonic() - since < _MAX_IDLE and not connection.transport.is_closing():
                return connection
            connection.retire()
        return None

    def _lost(self, connection: "_Connection", *, expected: bool) -> None:
        self._open.discard(connection)
        self._idle.pop(connection, None)
        self._doubt_from = time.monotonic() + (_FASTEST_RESTART if expected else 0.0)


class Transfer:
    """One request and its reply. After `cancel` or `on_end`, the receiver hears no more."""

    def __init__(
        self,
        client: Client,
        method: str,
        parts: list[bytes],
        receiver: Receiver,
        *,
        uploading: bool,
        chunked: bool,
    ) -> None:
        self.method = method
        self.receiver = receiver
        self.uploading = uploading
        self._stale_until = 0.0
        self._held = False
        self._client = client
        self._unsent = parts
        self._chunked = chunked
        self._connection: _Connection | None = None
        self._connecting: asyncio.Task[None] | None = None

    def start(self, idle: "_Connection | None") -> None:
        self._connection = None
        self._stale_until = time.monotonic() + _STALE_WITHIN if idle else 0.0
        if idle:
            self._use(idle)
        else:
            self._connecting = asyncio.create_task(self._connect())

    def upload(self, data: bytes, *, last: bool) -> None:
        if self._chunked:
            data = as_chunk(data) + (LAST_CHUNK if last else b"")
        self.uploading = not last
        if self._connection:
            self._connection.transport.write(data)
        elif self._connecting:
            self._unsent.append(data)
            self.receiver.on_upload_blocked(True)

    def hold(self, held: bool) -> None:
        """Stop or go on reading the reply."""
        self._held = held
        if self._connection and not (transport := self._connection.transport).is_closing():
            transport.pause_reading() if held else transport.resume_reading()

    def cancel(self) -> None:
        if self._connecting:
            self._connecting.cancel()
        if self._connection:
            self._connection.retire()
        self._connection = self._connecting = None

    def end(self, data: bytes, ending: Ending, fault: str | None = None) -> None:
        if self._held:
            self.hold(False)
        self._connection = self._connecting = None
        self.receiver.on_end(data, ending, fault)

    def answered(self) -> None:
        self._stale_until, self._unsent = 0.0, []

    def may_be_stale(self) -> bool:
        """Whether the server may have been closing the connection as we took it from the pool."""
        return time.monotonic() < self._stale_until

    async def _connect(self) -> None:
        try:
            connection = await self._client.connect()
        except OSError as error:
            self.end(b"", Ending.UNREACHABLE, self._client.upstream.explain(error))
            return
        if connection.transport.is_closing():
            self.end(b"", Ending.UPSTREAM_CUT, "The server closed the connection without a reply.")
            return
        self.receiver.on_upload_blocked(False)
        self._use(connection)
        self._unsent = []

    def _use(self, connection: "_Connection") -> None:
        self._connection, self._connecting = connection, None
        connection.begin(self)
        connection.transport.writelines(self._unsent)
        if self._held:
            self.hold(True)


class _Connection(asyncio.Protocol):
    """The `on_` methods are httptools' callbacks."""

    transport: asyncio.Transport

    def __init__(self, client: Client) -> None:
        self._client = client
        self._transfer: Transfer | None = None
        self._retired = False
        self._pieces: list[bytes] = []
        self.on_body = self._pieces.append
        self._parser = httptools.HttpResponseParser(self)

    def begin(self, transfer: Transfer) -> None:
        self._transfer = transfer
        self._status = 0
        self._reason = b""
        self._headers: Headers = []
        self._head_told = self._complete = self._reusable = False

    def retire(self) -> None:
        self._transfer, self._retired = None, True
        self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._client._open.add(self)

    def on_status(self, reason: bytes) -> None:
        if not self._status:
            self._reason += reason

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._status:
            self._headers.append((name.decode("latin-1"), value.decode("latin-1")))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 200:
            self._reason, self._headers = b"", []
        elif self._transfer and not self._status:
            self._status = status
            self._complete = self._transfer.method == "HEAD"  # the parser would wait for a body

    def on_message_complete(self) -> None:
        if self._status:
            self._complete, self._reusable = True, self._parser.should_keep_alive()

    def data_received(self, data: bytes) -> None:
        transfer = self._transfer
        if transfer is None:
            return self.retire()
        fault = None
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            fault, self._reusable = f"The server's reply is not valid HTTP ({error}).", False
        body = b"".join(self._pieces)
        self._pieces.clear()
        if not self._head_told:
            transfer.answered()
            if self._status:
                self._head_told = True
                transfer.receiver.on_head(self._status, self._reason.decode("latin-1"), self._headers)
                if self._transfer is not transfer:
                    return None
        if self._complete:
            self._release(transfer)
            transfer.end(body, Ending.COMPLETE)
        elif fault:
            self.retire()
            transfer.end(body, Ending.UPSTREAM_CUT if self._status else Ending.UNREACHABLE, fault)
        elif self._status:
            transfer.receiver.on_body(body)
        return None

    def _release(self, transfer: Transfer) -> None:
        if self._reusable and not transfer.uploading:
            self._transfer = None
            self._client._idle[self] = time.monotonic()
        else:
            self.retire()

    def pause_writing(self) -> None:
        if self._transfer and self._transfer.uploading:
            self._transfer.receiver.on_upload_blocked(True)

    def resume_writing(self) -> None:
        if self._transfer:
            self._transfer.receiver.on_upload_blocked(False)

    def eof_received(self) -> bool:
        """A server that closed without reading our request resets the connection too. One that died on it does not.

        Only the first may be asked again. TLS hides the difference, since our own farewell draws a reset.
        """
        if not (self._transfer and self._transfer.may_be_stale()) or self._client.upstream.tls:
            return False
        self._await_reset()
        return True

    def _await_reset(self) -> None:
        if self.transport.is_closing() or not self._transfer:
            return
        reset = self.transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if reset or not self._transfer.may_be_stale():
            self.transport.abort()
        else:
            asyncio.get_running_loop().call_later(_RESET_POLL, self._await_reset)

    def connection_lost(self, error: Exception | None) -> None:
        transfer, self._transfer = self._transfer, None
        whole = transfer is not None and error is None and self._ends_by_closing()
        self._client._lost(self, expected=self._retired or whole)
        del self._parser  # it refers back to us
        if transfer is None:
            return
        if whole:
            transfer.end(b"", Ending.COMPLETE)
        elif transfer.may_be_stale():
            transfer.start(None)
        else:
            when = "in the middle of its reply" if self._status else "without a reply"
            transfer.end(b"", Ending.UPSTREAM_CUT, f"The server closed the connection {when}.")

    def _ends_by_closing(self) -> bool:
        framed = header(self._headers, "content-length") or header(self._headers, "transfer-encoding")
        return bool(self._status) and (not framed or has_no_body("", self._status))
