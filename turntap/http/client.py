"""An HTTP/1.1 client that adds nothing: no retries, redirects, cookies, deadlines or limit on connections.

It works by callbacks, one for each read from the socket, since a coroutine step for every event of every
stream would be most of the proxy's cost.
"""

import asyncio
import logging
import math
import socket
import time
from typing import Literal, Protocol, cast

import httptools

from turntap.http.address import ServerAddress
from turntap.http.headers import LAST_CHUNK, Headers, encode_chunk, encode_head, has_no_body, header
from turntap.http.server import set_reading_paused

TransferEnding = Literal["complete", "upstream_cut", "unreachable"]

_MAX_IDLE = 4.0  # llama.cpp and uvicorn close an idle connection after 5 s
_STALE_WINDOW = 0.5  # a close that crossed our request on the wire shows within a round trip
_RESET_POLL_INTERVAL = 0.005
_MIN_RESTART_TIME = 2.0
_CONNECT_TIMEOUT = 30.0

_log = logging.getLogger(__name__)


class ReplyReceiver(Protocol):
    def on_head(self, status: int, reason: str, headers: Headers) -> None:
        """Take the reply's head. `on_body` or `on_end` always follows at once."""

    def on_body(self, data: bytes) -> None: ...

    def on_end(self, data: bytes, ending: TransferEnding, fault: str | None) -> None:
        """Take the last of the body, and learn how the transfer ended."""

    def on_upload_blocked(self, blocked: bool) -> None: ...


class Client:
    """Sends requests to one server, over a pool of connections."""

    def __init__(self, address: ServerAddress) -> None:
        self.address = address
        self._tls = address.tls_context()
        self._host = ("Host", address.authority)
        self._open: set[_ClientConnection] = set()
        self._idle_since: dict[_ClientConnection, float] = {}
        self._generation = 0
        self._restart_possible_at = math.inf

    def send(
        self, method: str, path: str, headers: Headers, body: bytes | None, receiver: ReplyReceiver
    ) -> "Transfer":
        """Start a request, whose headers must state the body's framing. With no body, call `Transfer.upload`."""
        self.generation()  # now, since a new connection would hide that the old ones were lost
        headers = self.address.with_login([self._host, *headers])
        head = encode_head(f"{method} {self.address.request_target(path)} HTTP/1.1", headers)
        transfer = Transfer(self, method, [head, body] if body else [head], receiver)
        if body is None:
            transfer.uploading, transfer.chunked = True, header(headers, "transfer-encoding") is not None
        # A streamed body cannot be sent twice, so it never risks a stale connection.
        transfer.start(None if body is None else self._take_idle())
        return transfer

    def generation(self) -> int:
        """Return a number that grows whenever the server may have restarted. While a connection lasts, it has not."""
        if not self._open and time.monotonic() >= self._restart_possible_at:
            self._generation += 1
            self._restart_possible_at = math.inf
        return self._generation

    def close(self) -> None:
        for connection in list(self._open):
            connection.transport.abort()

    async def connect(self) -> "_ClientConnection":
        loop, address = asyncio.get_running_loop(), self.address
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                _, connection = await loop.create_connection(
                    lambda: _ClientConnection(self), address.host, address.port, ssl=self._tls
                )
        except OSError as error:
            _log.debug("connection to %s failed: %r", address.url, error)
            self._restart_possible_at = 0.0
            raise
        _log.debug("connection to %s opened, %d now open", address.url, len(self._open))
        return connection

    def _take_idle(self) -> "_ClientConnection | None":
        while self._idle_since:
            connection, since = self._idle_since.popitem()
            idle_time = time.monotonic() - since
            if idle_time < _MAX_IDLE and not connection.transport.is_closing():
                _log.debug("connection reused after %.3f s idle", idle_time)
                return connection
            connection.retire()
        return None

    def _forget(self, connection: "_ClientConnection", *, expected: bool) -> None:
        self._open.discard(connection)
        self._idle_since.pop(connection, None)
        self._restart_possible_at = time.monotonic() + (_MIN_RESTART_TIME if expected else 0.0)
        _log.debug("connection to %s %s", self.address.url, "closed" if expected else "dropped")


class Transfer:
    """One request and its reply. After `cancel` or `on_end`, the receiver hears no more."""

    def __init__(self, client: Client, method: str, unsent: list[bytes], receiver: ReplyReceiver) -> None:
        self.method = method
        self.receiver = receiver
        self.uploading = self.chunked = self._paused = False
        self._stale_until = 0.0
        self._client = client
        self._unsent = unsent  # kept while the request may have to be sent again
        self._connection: _ClientConnection | None = None
        self._connecting: asyncio.Task[None] | None = None

    def start(self, idle: "_ClientConnection | None") -> None:
        """Send the request on an idle connection, or with None on a new one."""
        if idle:
            self._stale_until = time.monotonic() + _STALE_WINDOW
            self._use(idle)
        else:
            self._stale_until, self._connection = 0.0, None
            self._connecting = asyncio.create_task(self._connect())

    def upload(self, data: bytes, *, last: bool) -> None:
        if self.chunked:
            data = encode_chunk(data) + (LAST_CHUNK if last else b"")
        self.uploading = not last
        if self._connection:
            self._connection.transport.write(data)
        elif self._connecting:
            self._unsent.append(data)
            self.receiver.on_upload_blocked(True)

    def pause_download(self, paused: bool) -> None:
        self._paused = paused
        if self._connection:
            set_reading_paused(self._connection.transport, paused)

    def cancel(self) -> None:
        if self._connecting:
            self._connecting.cancel()
        if self._connection:
            self._connection.retire()
        self._connection = self._connecting = None

    def end(self, data: bytes, ending: TransferEnding, fault: str | None = None) -> None:
        if self._paused:
            self.pause_download(False)
        self._connection = self._connecting = None
        self.receiver.on_end(data, ending, fault)

    def mark_answered(self) -> None:
        self._stale_until, self._unsent = 0.0, []

    def may_be_stale(self) -> bool:
        """Tell whether the server may have been closing the connection as we took it from the pool."""
        return time.monotonic() < self._stale_until

    async def _connect(self) -> None:
        try:
            connection = await self._client.connect()
        except OSError as error:
            self.end(b"", "unreachable", self._client.address.explain_connect_error(error))
            return
        if connection.transport.is_closing():
            self.end(b"", "upstream_cut", "The server closed the connection without a reply.")
            return
        self.receiver.on_upload_blocked(False)
        self._use(connection)
        self._unsent = []

    def _use(self, connection: "_ClientConnection") -> None:
        self._connection, self._connecting = connection, None
        connection.begin(self)
        connection.transport.writelines(self._unsent)
        if self._paused:
            self.pause_download(True)


class _ClientConnection(asyncio.Protocol):
    """One connection to the server, which carries one transfer at a time. httptools calls the `on_` methods."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._transfer: Transfer | None = None
        self._retired = False
        self._pieces: list[bytes] = []
        self.on_body = self._pieces.append  # saves a Python call for each event
        self._parser = httptools.HttpResponseParser(self)

    def begin(self, transfer: Transfer) -> None:
        self._transfer = transfer
        self._status = 0  # until the final head is whole
        self._reason = b""
        self._headers: Headers = []
        self._head_delivered = self._complete = self._reusable = False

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
            self.retire()
            return
        fault = None
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            fault, self._reusable = f"The server's reply is not valid HTTP ({error}).", False
        body = b"".join(self._pieces)
        self._pieces.clear()
        if not self._head_delivered:
            transfer.mark_answered()
            if self._status:
                self._head_delivered = True
                transfer.receiver.on_head(self._status, self._reason.decode("latin-1"), self._headers)
                if self._transfer is not transfer:  # the receiver cancelled it
                    return
        if self._complete:
            self._release(transfer)
            transfer.end(body, "complete")
        elif fault:
            self.retire()
            transfer.end(body, "upstream_cut" if self._status else "unreachable", fault)
        elif self._status:
            transfer.receiver.on_body(body)

    def _release(self, transfer: Transfer) -> None:
        if self._reusable and not transfer.uploading:
            self._transfer = None
            self._client._idle_since[self] = time.monotonic()
        else:
            self.retire()

    def pause_writing(self) -> None:
        if self._transfer and self._transfer.uploading:
            self._transfer.receiver.on_upload_blocked(True)

    def resume_writing(self) -> None:
        if self._transfer:
            self._transfer.receiver.on_upload_blocked(False)

    def eof_received(self) -> bool:
        """Keep a connection that may be stale open, to see whether a reset follows.

        A server that closed without reading our request also resets, and may be asked again. One that died on
        the request does not. TLS hides the difference, since our own close_notify draws a reset.
        """
        if not (self._transfer and self._transfer.may_be_stale()) or self._client.address.tls:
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
            asyncio.get_running_loop().call_later(_RESET_POLL_INTERVAL, self._await_reset)

    def connection_lost(self, error: Exception | None) -> None:
        transfer, self._transfer = self._transfer, None
        whole = transfer is not None and error is None and self._ends_by_closing()
        self._client._forget(self, expected=self._retired or whole)
        del self._parser  # it refers back to us
        if transfer is None:
            return
        if whole:
            transfer.end(b"", "complete")
        elif transfer.may_be_stale():
            _log.debug("the reused connection was stale: resending on a new one")
            transfer.start(None)
        else:
            when = "in the middle of its reply" if self._status else "without a reply"
            transfer.end(b"", "upstream_cut", f"The server closed the connection {when}.")

    def _ends_by_closing(self) -> bool:
        framed = header(self._headers, "content-length") or header(self._headers, "transfer-encoding")
        return bool(self._status) and (not framed or has_no_body("", self._status))
