"""Sends exchanges to one server, and notices when that server is dead."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple, Protocol

from turntap.classify.stack_info import StackInfo
from turntap.errors import UnfinishedError
from turntap.http.client import Client
from turntap.stacks.lookups import LookupScheduler
from turntap.stacks.metadata_client import MetadataClient
from turntap.stacks.send import send_exchange
from turntap.stacks.upstream import Upstream
from turntap.store.recorder import new_id
from turntap.wire.exchange import Ending, Exchange

_log = logging.getLogger(__name__)

_HEADERS = [("Content-Type", "application/json"), ("User-Agent", "turntap")]
_ANTHROPIC_VERSION = ("anthropic-version", "2023-06-01")
_GATEWAY_FAILURES = (502, 503, 504)
_MAX_UNANSWERED = 10
_LOOKUP_WAIT_SECONDS = 10.0


class DeadTargetError(UnfinishedError):
    """The server does not answer, so sending more would measure nothing."""


class FinishedLookup(NamedTuple):
    """What a server said about itself and one of its models."""

    id: str
    upstream: str
    model: str
    asked_at: float
    stack: StackInfo


class ExchangeSink(Protocol):
    """Takes a target's exchanges and look-ups: the run's writer, or on a Ray node the report for it."""

    def add_exchange(self, exchange: Exchange) -> None: ...

    def add_lookup(self, lookup: FinishedLookup) -> None: ...


async def check_alive(upstream: Upstream) -> None:
    """Open a connection, and send nothing. Raise DeadTargetError if that fails."""
    try:
        (await Client(upstream).connect()).retire()
    except OSError as error:
        raise DeadTargetError(upstream.explain_connect_error(error)) from None


def is_unanswered(exchange: Exchange) -> bool:
    return exchange.status is None or exchange.status in _GATEWAY_FAILURES


class FailureStreak:
    """Counts the requests in a row that one server has not answered."""

    _length = 0

    def count(self, exchange: Exchange, server: str) -> str | None:
        """Count an exchange. Return why to give the server up, once the streak is too long."""
        self._length = self._length + 1 if is_unanswered(exchange) else 0
        if self._length < _MAX_UNANSWERED:
            return None
        last = exchange.fault or f"It got status {exchange.status}."
        return f"{server} answered none of the last {_MAX_UNANSWERED} requests. {last} Check the server."


class TargetServer:
    """A server that turntap itself sends to, with its connections and its look-ups."""

    def __init__(self, upstream: Upstream, sink: ExchangeSink, deadline: float, identify: bool) -> None:
        self.upstream, self._sink, self._deadline = upstream, sink, deadline
        self._client = Client(upstream)
        self._credentials = upstream.api_key_headers()
        self._lookups = LookupScheduler(upstream, self._client, self._on_lookup) if identify else None
        self._stacks: defaultdict[str, asyncio.Future[StackInfo]] = defaultdict(asyncio.Future)  # by look-up
        self._streak = FailureStreak()

    def metadata_client(self) -> MetadataClient:
        return MetadataClient(self.upstream, self._credentials)

    async def aclose(self) -> None:
        if self._lookups:
            await self._lookups.close()
        self._client.close()

    async def stack(self, model: str) -> StackInfo:
        """Return what serves this model, waiting for the look-up if need be."""
        lookup_id = self._current_lookup_id(model)
        if lookup_id is None:
            return StackInfo()
        answer = self._stacks[lookup_id]
        return answer.result() if answer.done() else await asyncio.shield(answer)

    async def await_lookups(self, ids: Collection[str]) -> None:
        """Give these look-ups a few seconds to finish."""
        unfinished = [self._stacks[each] for each in ids if not self._stacks[each].done()]
        if unfinished:
            await asyncio.wait(unfinished, timeout=_LOOKUP_WAIT_SECONDS)

    async def send(self, exchange: Exchange, model: str) -> None:
        """Send a request once, and record it. One that reached nobody is not recorded, and so stays to be sent."""
        exchange.id, exchange.upstream = new_id(), self.upstream.name
        exchange.lookup = self._current_lookup_id(model)
        exchange.request_headers = _HEADERS + self._credentials
        if exchange.upstream_path.endswith("/messages"):
            keys = [("x-api-key", value.removeprefix("Bearer ")) for _, value in self._credentials]
            exchange.request_headers += [_ANTHROPIC_VERSION, *keys]
        await send_exchange(self._client, exchange, self._deadline)
        _log.debug("Sent %s to %s: %s, %s", exchange.id, exchange.upstream, exchange.status, exchange.ending)
        if exchange.ending is Ending.UNREACHABLE:
            raise DeadTargetError(exchange.fault)
        self._sink.add_exchange(exchange)
        if reason := self._streak.count(exchange, self.upstream.url):
            raise DeadTargetError(reason)

    def _current_lookup_id(self, model: str) -> str | None:
        return self._lookups.current_id(model, self._credentials) if self._lookups else None

    def _on_lookup(self, lookup_id: str, upstream: str, model: str, asked: float, stack: StackInfo) -> None:
        self._stacks[lookup_id].set_result(stack)  # first, so that a fault in recording leaves nobody waiting
        self._sink.add_lookup(FinishedLookup(lookup_id, upstream, model, asked, stack))
