"""Opens connections, and rescues the bytes that had arrived on one when a write to it failed.

A server that refuses an upload answers and closes. Our next write then fails, and the event loop drops the
connection without reading the answer, which is still in the socket.
"""

import asyncio
import os
import ssl
from contextlib import suppress
from typing import Any, cast

_READ_SIZE = 256 << 10


def set_reading_paused(transport: asyncio.Transport, paused: bool) -> None:
    if transport.is_closing():
        return
    if paused:
        transport.pause_reading()
    else:
        transport.resume_reading()


def read_remaining(transport: asyncio.BaseTransport) -> bytes:
    """Return what a broken connection's socket still holds. Call it in `connection_lost`, while that is open."""
    pieces = []
    with suppress(OSError):
        sock = transport.get_extra_info("socket")
        while sock and (piece := os.read(sock.fileno(), _READ_SIZE)):
            pieces.append(piece)
    return b"".join(pieces)


async def open_transport(
    protocol: asyncio.Protocol, host: str, port: int, tls: ssl.SSLContext | None
) -> asyncio.Transport:
    """Connect `protocol` to a server. Over TLS, it gets the remaining bytes by `data_received`, unasked."""
    loop = asyncio.get_running_loop()
    if tls is None:
        transport, _ = await loop.create_connection(lambda: protocol, host, port)
        return transport
    tcp, _ = await loop.create_connection(asyncio.Protocol, host, port)
    if tcp.is_closing():
        raise ConnectionResetError("the server closed the connection before TLS began")
    secured = cast(asyncio.Transport, await loop.start_tls(tcp, protocol, tls, server_hostname=host))
    if not tcp.is_closing():
        tcp.set_protocol(_TlsRescue(tcp))
    protocol.connection_made(secured)
    return secured


class _TlsRescue(asyncio.BufferedProtocol):
    """Stands between a socket and its TLS layer, to give that layer the remaining bytes before the loss."""

    def __init__(self, tcp: asyncio.Transport) -> None:
        self._tcp = tcp
        self._tls = cast(asyncio.BufferedProtocol, tcp.get_protocol())

    def get_buffer(self, sizehint: int) -> Any:
        return self._tls.get_buffer(sizehint)

    def buffer_updated(self, nbytes: int) -> None:
        self._tls.buffer_updated(nbytes)

    def eof_received(self) -> bool | None:
        return self._tls.eof_received()

    def pause_writing(self) -> None:
        self._tls.pause_writing()

    def resume_writing(self) -> None:
        self._tls.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        remaining = read_remaining(self._tcp) if error else b""
        while remaining:
            buffer = memoryview(self.get_buffer(len(remaining))).cast("B")
            size = min(len(buffer), len(remaining))
            buffer[:size], remaining = remaining[:size], remaining[size:]
            self.buffer_updated(size)
        self._tls.connection_lost(error)
