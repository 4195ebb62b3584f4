"""Requests of our own, awaited whole."""

import asyncio
import time
from typing import Any

import orjson

from turntap.http.client import Client
from turntap.http.headers import Headers
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.values import UnreadableError, parse, writable

_MAX_REPLY = 64 << 20
_ASK_DEADLINE = 5.0


class _Filler:
    """Fills an exchange in as its reply arrives."""

    def __init__(self, exchange: Exchange) -> None:
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._exchange = exchange
        self._body = bytearray()

    def on_head(self, status: int, reason: str, headers: Headers) -> None:
        self._exchange.status, self._exchange.response_headers = status, headers

    def on_body(self, data: bytes) -> None:
        self._exchange.note_arrival(data, time.time())
        if len(self._body) < _MAX_REPLY:
            self._body += data
        elif data:
            self._exchange.notes["reply_truncated"] = True

    def on_end(self, data: bytes, ending: Ending, fault: str | None) -> None:
        if not self.done.done():
            self.on_body(data)
            exchange = self._exchange
            exchange.response_body, exchange.ended = bytes(self._body), time.time()
            exchange.ending, exchange.fault = ending, fault
            self.done.set_result(None)

    def on_upload_blocked(self, blocked: bool) -> None:
        pass


async def send_exchange(client: Client, exchange: Exchange, deadline: float) -> None:
    """Send the exchange's request once, as rewritten where it is, and fill in the rest."""
    body = exchange.request_body if exchange.sent_body is None else exchange.sent_body
    headers = exchange.request_headers
    if body:
        headers = [*headers, ("Content-Length", str(len(body)))]
    filler = _Filler(exchange)
    exchange.started = time.time()
    transfer = client.send(exchange.method, exchange.sent_path or exchange.path, headers, body, filler)

    def give_up() -> None:
        transfer.cancel()
        filler.on_end(b"", Ending.DEADLINE, f"The reply was not whole after {deadline:g} s.")

    timer = asyncio.get_running_loop().call_later(deadline, give_up)
    try:
        await filler.done
    finally:
        timer.cancel()
        transfer.cancel()


class MetadataClient:
    """Asks a server's side routes, which generate nothing and are not recorded."""

    def __init__(self, client: Client, credentials: Headers) -> None:
        self._client = client
        self._headers = [*credentials, ("User-Agent", "turntap"), ("Connection", "close")]
        self.silent = False  # once it has not answered, asking on would only waste time

    async def __call__(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """The JSON object that came with a 200, or else an empty one."""
        if self.silent:
            return {}
        exchange = Exchange(method="GET", path=path, request_headers=self._headers)
        if body is not None:
            exchange.method, exchange.request_body = "POST", orjson.dumps(body)
            exchange.request_headers = [*self._headers, ("Content-Type", "application/json")]
        await send_exchange(self._client, exchange, _ASK_DEADLINE)
        self.silent = exchange.ending in (Ending.UNREACHABLE, Ending.DEADLINE)
        try:
            answer = writable(parse(decompress(exchange.response_body, exchange.response_headers)))
        except UnreadableError:
            return {}
        return answer if exchange.status == 200 and isinstance(answer, dict) else {}
