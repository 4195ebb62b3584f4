"""An HTTP/1.1 client that adds nothing: no redirects, cookies, deadlines or limit on connections.

It sends a request again in one case, and tells the receiver: a reused connection broke at once, with no answer.

It works by callbacks, one for each read from the socket, since a coroutine step for every event of every
stream would be most of the proxy's cost.
"""

import asyncio
import logging
import math
import ssl
import time
from contextlib import suppress

from turntap.http.address import ServerAddress
from turntap.http.connection import ClientConnection, ReplyReceiver, TransferEnding
from turntap.http.headers import LAST_CHUNK, Headers, encode_chunk, encode_head, header
from turntap.http.transport import open_transport, set_reading_paused

_MAX_IDLE = 4.0  # llama.cpp and uvicorn close an idle connection after 5 s
_STALE_WINDOW = 0.5  # a close that crossed our request on the wire shows within a round trip
_MAX_SINGLE_WRITE = 16 << 10  # a larger body may still be on its way when the server answers
_MIN_RESTART_TIME = 2.0
_CONNECT_TIMEOUT = 30.0
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")  # by OpenSSL's version

_log = logging.getLogger(__name__)


class Client:
    """Sends requests to one server, over a pool of connections."""

    def __init__(self, address: ServerAddress) -> None:
        self.address = address
        self._tls = address.tls_context()
        self._host = ("Host", address.authority)
        self._open: set[ClientConnection] = set()
        self._idle_since: dict[ClientConnection, float] = {}
        self.failed_connections = 0
        self._is_probed = False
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
        transfer.large = body is None or len(body) > _MAX_SINGLE_WRITE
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

    async def probe(self) -> None:
        """Check that the server still listens, with a connection that carries nothing.

        Called every second, this keeps the generation from growing where a server only closes idle connections.
        """
        self._is_probed = True
        if not self._open:
            self.generation()
            with suppress(OSError):
                (await self.connect()).retire()

    def close(self) -> None:
        for connection in list(self._open):
            connection.transport.abort()

    async def connect(self) -> ClientConnection:
        address, connection = self.address, ClientConnection(self)
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                await open_transport(connection, address.host, address.port, self._tls)
        except OSError as error:
            _log.debug("connection to %s failed: %r", address.url, error)
            self._restart_possible_at = 0.0
            self.failed_connections += 1
            raise
        _log.debug("connection to %s opened, %d now open", address.url, len(self._open))
        return connection

    def _take_idle(self) -> ClientConnection | None:
        while self._idle_since:
            connection, since = self._idle_since.popitem()
            idle_time = time.monotonic() - since
            if idle_time < _MAX_IDLE and not connection.transport.is_closing():
                _log.debug("connection reused after %.3f s idle", idle_time)
                return connection
            connection.retire()
        return None

    def add(self, connection: ClientConnection) -> None:
        self._open.add(connection)

    def keep_idle(self, connection: ClientConnection) -> None:
        self._idle_since[connection] = time.monotonic()

    def forget(self, connection: ClientConnection, *, expected: bool) -> None:
        self._open.discard(connection)
        now = time.monotonic()
        has_timed_out = now - self._idle_since.pop(connection, now) >= _MAX_IDLE
        expected = expected or (has_timed_out and self._is_probed)
        self._restart_possible_at = now + (_MIN_RESTART_TIME if expected else 0.0)
        _log.debug("connection to %s %s", self.address.url, "closed" if expected else "dropped")


class Transfer:
    """One request and its reply. After `cancel` or `on_end`, the receiver hears no more."""

    def __init__(self, client: Client, method: str, unsent: list[bytes], receiver: ReplyReceiver) -> None:
        self.method = method
        self.receiver = receiver
        self.uploading = self.large = self.chunked = self._paused = self._resending = False
        self._stale_until = 0.0
        self._client = client
        self._unsent = unsent  # kept while the request may have to be sent again
        self._connection: ClientConnection | None = None
        self._connecting: asyncio.Task[None] | None = None

    def start(self, idle: ClientConnection | None) -> None:
        """Send the request on an idle connection, or with None on a new one."""
        if idle:
            self._stale_until = time.monotonic() + _STALE_WINDOW
            self._use(idle)
        else:
            self._stale_until, self._connection = 0.0, None
            self._connecting = asyncio.create_task(self._connect())

    @property
    def is_connecting(self) -> bool:
        return self._connecting is not None

    def resend(self) -> None:
        _log.debug("the reused connection was stale: resending on a new one")
        self._resending = True
        self.start(None)

    def upload(self, data: bytes, *, last: bool) -> None:
        if self.chunked:
            data = encode_chunk(data) + (LAST_CHUNK if last else b"")
        self.uploading = not last
        if self._connection:
            if not self._connection.transport.is_closing():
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
            address = self._client.address
            if isinstance(error, ssl.SSLError) and any(name in str(error) for name in _NOT_TLS):
                self.end(
                    b"", "invalid_http", f"{address.url} does not speak TLS. Use http:// in its address."
                )
            else:
                self.end(b"", "unreachable", address.explain_connect_error(error))
            return
        if self._resending:
            self.receiver.on_resend()
        self.receiver.on_upload_blocked(False)
        self._use(connection)
        self._unsent = []
        connection.catch_up()

    def _use(self, connection: ClientConnection) -> None:
        self._connection, self._connecting = connection, None
        connection.begin(self)
        if not connection.transport.is_closing():
            connection.transport.writelines(self._unsent)
        if self._paused:
            self.pause_download(True)
