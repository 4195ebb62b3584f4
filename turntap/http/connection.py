"""One connection of the HTTP client. It passes each reply to its transfer, and decides what a close means."""

import asyncio
import socket
from typing import Literal, Protocol, cast

from turntap.http.address import ServerAddress
from turntap.http.headers import Headers
from turntap.http.reply_parser import ReplyParser
from turntap.http.transport import read_remaining

TransferEnding = Literal["complete", "upstream_cut", "unreachable", "invalid_http"]

_RESET_POLL_INTERVAL = 0.005


class ReplyReceiver(Protocol):
    def on_head(self, status: int, reason: str, headers: Headers) -> None:
        """Take the reply's head. `on_body` or `on_end` always follows at once."""

    def on_body(self, data: bytes) -> None: ...

    def on_end(self, data: bytes, ending: TransferEnding, fault: str | None) -> None:
        """Take the last of the body, and learn how the transfer ended."""

    def on_upload_blocked(self, blocked: bool) -> None: ...

    def on_resend(self) -> None:
        """Learn that the request is going out a second time. The server may have read the first."""


class _CarriedTransfer(Protocol):
    """What a connection needs of `client.Transfer`."""

    method: str
    receiver: ReplyReceiver
    uploading: bool
    large: bool

    def mark_answered(self) -> None: ...

    def may_be_stale(self) -> bool: ...

    def resend(self) -> None: ...

    def end(self, data: bytes, ending: TransferEnding, fault: str | None = None) -> None: ...


class _ConnectionPool(Protocol):
    """What a connection needs of `client.Client`."""

    address: ServerAddress

    def add(self, connection: "ClientConnection") -> None: ...

    def keep_idle(self, connection: "ClientConnection") -> None: ...

    def forget(self, connection: "ClientConnection", *, expected: bool) -> None: ...


class ClientConnection(asyncio.Protocol):
    """Carries one transfer at a time."""

    def __init__(self, pool: _ConnectionPool) -> None:
        self._pool = pool
        self._transfer: _CarriedTransfer | None = None
        self._reply = ReplyParser()
        self._used = self._retired = self._lost = False
        self._greeting = b""  # what the server said before its first request

    def begin(self, transfer: _CarriedTransfer) -> None:
        self._transfer, self._used = transfer, True
        self._answered = self._head_delivered = False
        self._reply.begin(transfer.method)

    def catch_up(self) -> None:
        """Tell the first transfer what happened before it began: a busy server may answer, and close, unasked."""
        if self._greeting:
            self.data_received(self._greeting)
        if self._lost:
            self.connection_lost(None)

    def retire(self) -> None:
        self._transfer, self._retired = None, True
        self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._pool.add(self)

    def data_received(self, data: bytes) -> None:
        transfer, reply = self._transfer, self._reply
        if transfer is None:
            if self._used:
                self.retire()
            else:
                self._greeting += data
            return
        body = reply.feed(data)
        if not self._head_delivered:
            self._answered = True
            transfer.mark_answered()
            # A success that is broken from its first byte goes unannounced, so that the client can be told why.
            if reply.status and (body or reply.status >= 400 or not reply.fault):
                self._head_delivered = True
                transfer.receiver.on_head(reply.status, reply.reason, reply.headers)
                if self._transfer is not transfer:  # the receiver cancelled it
                    return
        if reply.complete:
            self._release(transfer)
            transfer.end(body, "complete")
        elif reply.fault:
            self.retire()
            transfer.end(body, "invalid_http", reply.fault)
        elif reply.status:
            transfer.receiver.on_body(body)

    def _release(self, transfer: _CarriedTransfer) -> None:
        # After an early answer, the server could take the rest of the upload for the next request.
        early = transfer.large and (transfer.uploading or self._is_refusal() or self._has_unsent_bytes())
        if self._reply.reusable and not early and not self._greeting:
            self._transfer = None
            self._pool.keep_idle(self)
        else:
            self.retire()

    def _is_refusal(self) -> bool:
        return self._reply.status >= 300

    def _has_unsent_bytes(self) -> bool:
        return self.transport.is_closing() or self.transport.get_write_buffer_size() > 0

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
        if not (self._transfer and self._transfer.may_be_stale()) or self._pool.address.tls:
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
        if error and not self._pool.address.tls and (remaining := read_remaining(self.transport)):
            self.data_received(remaining)
        transfer, self._transfer, self._lost = self._transfer, None, True
        whole = transfer is not None and self._is_whole(transfer, error)
        self._pool.forget(self, expected=self._retired or whole)
        if self._used or self._retired:
            self._reply.close()
        if transfer is None:
            return
        if whole:
            transfer.end(b"", "complete")
        elif transfer.may_be_stale():
            transfer.resend()
        else:
            when = "in the middle of its reply" if self._answered else "without a reply"
            transfer.end(b"", "upstream_cut", f"The server closed the connection {when}.")

    def _is_whole(self, transfer: _CarriedTransfer, error: Exception | None) -> bool:
        """Tell whether this close ends a reply. A server that refuses an upload unread can only close by a reset."""
        return self._reply.ends_by_closing() and (error is None or (transfer.large and self._is_refusal()))
