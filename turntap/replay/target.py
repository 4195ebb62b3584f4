"""A server that we send to ourselves."""

import asyncio
from collections import defaultdict
from collections.abc import Collection

from turntap.classify.stack_info import StackInfo
from turntap.errors import UnfinishedError
from turntap.http.client import Client
from turntap.replay.run_writer import ExchangeSink
from turntap.stacks.fetch import MetadataClient
from turntap.stacks.lookups import Lookups
from turntap.stacks.send import send_exchange
from turntap.stacks.upstream import Upstream
from turntap.store.recorder import new_id
from turntap.wire.exchange import Ending, Exchange

_HEADERS = [("Content-Type", "application/json"), ("User-Agent", "turntap")]
_ANTHROPIC_VERSION = ("anthropic-version", "2023-06-01")
_GATEWAY_FAILURES = (502, 503, 504)
_MOST_SILENCES = 10
_LOOKUP_WAIT = 10.0


class DeadTargetError(UnfinishedError):
    """Sending more would measure nothing."""


async def check_alive(upstream: Upstream) -> None:
    """The one way to try a connection and send nothing."""
    try:
        (await Client(upstream).connect()).retire()
    except OSError as error:
        raise DeadTargetError(upstream.explain(error)) from None


def is_unanswered(exchange: Exchange) -> bool:
    return exchange.status is None or exchange.status in _GATEWAY_FAILURES


class FailureStreak:
    """Of one server, in a row."""

    def __init__(self) -> None:
        self._run = 0

    def count(self, exchange: Exchange, server: str) -> str | None:
        """Why to give the server up, if it has come to that."""
        self._run = self._run + 1 if is_unanswered(exchange) else 0
        if self._run < _MOST_SILENCES:
            return None
        last = exchange.fault or f"It got status {exchange.status}."
        return f"{server} answered none of the last {_MOST_SILENCES} requests. {last} Check the server."


class TargetServer:
    def __init__(
        self, upstream: Upstream, keeper: ExchangeSink, *, deadline: float, identify: bool = True
    ) -> None:
        self.upstream = upstream
        self._keeper = keeper
        self._deadline = deadline
        self._client = Client(upstream)
        self._credentials = upstream.credentials()
        self._lookups = Lookups(self._client, self._learned) if identify else None
        self._stacks: defaultdict[str, asyncio.Future[StackInfo]] = defaultdict(asyncio.Future)
        self._silences = FailureStreak()

    @property
    def ask(self) -> MetadataClient:
        return MetadataClient(self._client, self._credentials)

    async def check_alive(self) -> None:
        await check_alive(self.upstream)

    async def aclose(self) -> None:
        if self._lookups:
            await self._lookups.close()
        self._client.close()

    async def stack(self, model: str) -> StackInfo:
        lookup = self._lookup(model)
        if lookup is None:
            return StackInfo()
        answer = self._stacks[lookup]
        return answer.result() if answer.done() else await asyncio.shield(answer)

    async def await_lookups(self, ids: Collection[str]) -> None:
        if open_ones := [self._stacks[each] for each in ids if not self._stacks[each].done()]:
            await asyncio.wait(open_ones, timeout=_LOOKUP_WAIT)

    async def send(self, exchange: Exchange, model: str) -> None:
        """Send it once, and record it. A request that reached nobody is not recorded, and so stays to be sent."""
        exchange.id, exchange.upstream = new_id(), self.upstream.name
        exchange.lookup = self._lookup(model)
        exchange.request_headers = _HEADERS + self._credentials
        if (exchange.sent_path or exchange.path).endswith("/messages"):
            keys = [("x-api-key", value.removeprefix("Bearer ")) for _, value in self._credentials]
            exchange.request_headers += [_ANTHROPIC_VERSION, *keys]
        await send_exchange(self._client, exchange, self._deadline)
        if exchange.ending is Ending.UNREACHABLE:
            raise DeadTargetError(exchange.fault)
        self._keeper.keep(exchange)
        if reason := self._silences.count(exchange, self.upstream.url):
            raise DeadTargetError(reason)

    def _lookup(self, model: str) -> str | None:
        if self._lookups is None:
            return None
        self._lookups.check_era()
        return self._lookups.id_for(model, self._credentials)

    def _learned(self, lookup: str, upstream: str, model: str, asked: float, stack: StackInfo) -> None:
        self._stacks[lookup].set_result(stack)  # first, so that a fault in recording leaves nobody waiting
        self._keeper.lookup(lookup, upstream, model, asked, stack)
