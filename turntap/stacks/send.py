"""Sends a recorded request of turntap's own, byte for byte, and waits for the whole reply."""

import asyncio
import time

from turntap.http.client import Client
from turntap.http.headers import Headers
from turntap.wire.encoding import MAX_BODY
from turntap.wire.exchange import Ending, Exchange


class _ResponseCollector:
    """Fills an exchange in as its reply arrives."""

    def __init__(self, exchange: Exchange) -> None:
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._exchange = exchange
        self._body = bytearray()

    def on_head(self, status: int, reason: str, headers: Headers) -> None:
        self._exchange.status, self._exchange.response_headers = status, headers

    def on_body(self, data: bytes) -> None:
        self._exchange.note_arrival(data, time.time())
        if len(self._body) < MAX_BODY:
            self._body += data
        elif data:
            self._exchange.notes["reply_truncated"] = True

    def on_end(self, data: bytes, ending: str, fault: str | None) -> None:
        if not self.done.done():
            self.on_body(data)
            exchange = self._exchange
            exchange.response_body, exchange.ended = bytes(self._body), time.time()
            exchange.ending, exchange.fault = Ending(ending), fault
            self.done.set_result(None)

    def on_resend(self) -> None:
        self._exchange.notes["resent"] = True

    def on_upload_blocked(self, blocked: bool) -> None:
        pass  # the body is sent in one piece


async def send_exchange(client: Client, exchange: Exchange, deadline: float) -> None:
    """Send the exchange's request, in its rewritten form if it has one, and fill in the reply."""
    headers, body = exchange.request_headers, exchange.upstream_body
    if body:
        headers = [*headers, ("Content-Length", str(len(body)))]
    collector = _ResponseCollector(exchange)
    exchange.started = time.time()
    transfer = client.send(exchange.method, exchange.upstream_path, headers, body, collector)

    def on_deadline() -> None:
        transfer.cancel()
        collector.on_end(b"", Ending.DEADLINE, f"The reply was not whole after {deadline:g} s.")

    timer = asyncio.get_running_loop().call_later(deadline, on_deadline)
    try:
        await collector.done
    finally:
        timer.cancel()
        transfer.cancel()
