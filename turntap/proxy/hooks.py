"""The interface of hooks, which act on turns as they pass through the proxy.

Hooks run in list order on each turn's request, and the filters that they return run in that same order on its
reply. They run on the event loop, so every other stream waits for them: slow work belongs in a coroutine, and
from there in `offload`. The recording always holds the client's request and the upstream's reply as they came.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import orjson

from turntap.http.access import HttpRefusal
from turntap.http.headers import Headers, header, without_headers
from turntap.http.server import ServerRequest
from turntap.proxy.offload import run_by_size, run_in_thread
from turntap.wire.apis import peek_model, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.types import Api, Reply, Request

T = TypeVar("T")

MAX_PARSED_INLINE = 256 << 10  # a request is parsed at about 100 MB a second
BODY_HEADERS = ("content-length", "content-type", "content-encoding", "content-md5", "etag")


class FlowControl(Protocol):
    """What a filter may ask of the proxy for its turn."""

    def has_sent(self) -> bool:
        """Tell whether the request has been given to a connection."""

    def pause_reply(self, paused: bool) -> None:
        """Stop reading the upstream's reply, or read on."""

    def delay_saving(self) -> None:
        """Keep each exchange's record open after its reply has ended, so that its notes can still change."""

    def save(self) -> None:
        """End the exchange, and close its record. Do so before the client gets the end of the reply."""

    def fail(self, error: Exception) -> None:
        """End the turn because of a bug in a hook or a filter."""

    def send_again(self, edit: Callable[[], None], why_unfinished: str) -> None:
        """Send the client's request as a new exchange, once `edit` has had the chance to rewrite it.

        The filters get its reply from `start` on, and the hooks do not run again. A reply that is still coming is
        dropped, and recorded with `why_unfinished`.
        """


@dataclass
class LiveTurn:
    """A turn on its way through the proxy. `headers` and `body` are what the upstream will get."""

    api: Api
    exchange: Exchange  # the latest, where the turn is sent more than once
    headers: Headers
    body: bytes
    flow: FlowControl
    client_body: bytes = field(init=False)
    parsed: Request | None = None  # see `request`
    needs_history: bool = False  # `request` has gained messages that the server lacks, or has otherwise
    reply: Reply | None = None  # what the client got, where a filter changes or composes the reply
    _model: str | None = None
    _substitute: bytes | None = None
    _parsing: asyncio.Task[Request] | None = None

    def __post_init__(self) -> None:
        self.client_body, self._client_headers = self.body, list(self.headers)

    @property
    def request(self) -> Request:
        """The client's request, parsed once for all hooks. In a coroutine, use `read_request`."""
        if self.parsed is None:
            self.parsed = read_request(self.api, self.client_body, self.exchange.request_headers)
        return self.parsed

    @property
    def is_compressed(self) -> bool:
        return header(self.exchange.request_headers, "content-encoding") is not None

    @property
    def model(self) -> str:
        """The request's model, found with no parsing where that can be done."""
        if self._model is None:
            needs_parse = self.parsed or self.is_compressed
            self._model = self.request.model if needs_parse else peek_model(self.api, self.client_body)
        return self._model

    @property
    def plain_body(self) -> bytes:
        """The client's request, unpacked if it is compressed."""
        return orjson.dumps(self.request.body) if self.is_compressed else self.client_body

    def start_parsing(self) -> asyncio.Task[Request]:
        """Parse the request without waiting for that. A large one is parsed in a thread."""
        self._parsing = self._parsing or asyncio.create_task(self._parse())
        return self._parsing

    async def _parse(self) -> Request:
        if self.is_compressed or len(self.client_body) > MAX_PARSED_INLINE:
            return await run_in_thread(lambda: self.request)
        return self.request

    async def read_request(self) -> Request:
        return self.parsed or await asyncio.shield(self.start_parsing())

    async def run(self, work: Callable[[], T]) -> T:
        """Do work that grows with the request. Unless that is small, a thread does it."""
        if self.is_compressed or self.needs_history:
            return await run_in_thread(work)
        return await run_by_size(len(self.client_body), work)

    def rewrite(self, body: bytes, path: str | None = None) -> None:
        """Send this JSON body in place of the client's, and ask for a reply that is not compressed."""
        self.body = self.exchange.sent_body = body
        self.exchange.sent_path = path or self.exchange.upstream_path
        kept = without_headers(self.headers, *BODY_HEADERS, "accept-encoding")
        framing = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        self.headers = [*kept, ("Accept-Encoding", "identity"), *framing]

    def undo_rewrite(self) -> None:
        self.headers, self.body = list(self._client_headers), self.client_body
        self.exchange.sent_path = self.exchange.sent_body = None
        if self._substitute is not None:
            self.rewrite(self._substitute)

    def substitute(self, request: Request, body: bytes) -> None:
        """Send this request, and have the later hooks take it for the client's. `undo_rewrite` returns to it."""
        self.parsed, self._model, self._substitute = request, request.model, body
        self.rewrite(body)


class ReplyFilter:
    """A step on one reply's way to the client. It passes all on unchanged: override what you need."""

    downstream: "ReplyFilter | ServerRequest"  # set by the proxy

    def start(self, status: int, reason: str, headers: Headers) -> None:
        """Pass on the head. A filter that changes the body's size must drop its Content-Length."""
        self.downstream.start(status, reason, headers)

    def write(self, data: bytes) -> None:
        self.downstream.write(data)

    def finish(self, data: bytes, *, whole: bool) -> None:
        """Pass on the last of the body. A reply that is not `whole` broke off, perhaps before `start`."""
        self.downstream.finish(data, whole=whole)

    def cancel(self) -> None:
        """Learn that the client will get no more. The exchange's `ending` says why, unless it had ended already."""


HookResult = HttpRefusal | ReplyFilter | None
Hook = Callable[[LiveTurn], HookResult | Awaitable[HookResult]]
"""Looks at a turn's request, and may rewrite it. Returns a refusal, which stops the turn and the later hooks, or
a filter for the reply, or None. A refusal's code is the turn's cause, if the catalogue has it. The request waits
for a hook that is a coroutine."""
