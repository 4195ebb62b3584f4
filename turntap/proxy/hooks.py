"""The interface of hooks, which act on turns as they pass through the proxy.

Hooks run in list order on each turn's request, and the filters that they return run in that same order on its
reply. They run on the event loop, so every other stream waits for them. The recording always holds the client's
request and the upstream's reply as they came.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from turntap.http.access import HttpRefusal
from turntap.http.headers import Headers, without_headers
from turntap.http.server import ServerRequest
from turntap.wire.apis import read_request
from turntap.wire.exchange import Exchange
from turntap.wire.types import Api, Reply, Request

BODY_HEADERS = ("content-length", "content-type", "content-encoding", "content-md5", "etag")


@dataclass
class LiveTurn:
    """A turn on its way through the proxy. `headers` and `body` are what the upstream will get."""

    api: Api
    exchange: Exchange
    headers: Headers
    body: bytes
    history_restored: bool = False  # `request` has gained messages that the body only referred to
    reply: Reply | None = None  # what the client got, where a filter composes the reply itself

    @cached_property
    def request(self) -> Request:
        """The client's request, parsed once for all hooks. Read it before your hook returns."""
        return read_request(self.api, self.exchange.request_body, self.exchange.request_headers)

    def rewrite(self, body: bytes, path: str | None = None) -> None:
        """Send this JSON body in place of the client's, and ask for a reply that is not compressed."""
        self.body = self.exchange.sent_body = body
        self.exchange.sent_path = path or self.exchange.upstream_path
        kept = without_headers(self.headers, *BODY_HEADERS, "accept-encoding")
        framing = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        self.headers = [*kept, ("Accept-Encoding", "identity"), *framing]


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
        """Learn that `finish` will not come. The exchange's `ending` says why."""


Hook = Callable[[LiveTurn], HttpRefusal | ReplyFilter | None]
"""Looks at a turn's request, and may rewrite it. Returns a refusal, which stops the turn and the later hooks, or
a filter for the reply, or None. A refusal's code is the turn's cause, if the catalogue has it."""
