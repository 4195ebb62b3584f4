"""A server that we send to ourselves."""

import asyncio
from collections import defaultdict

from turntap.classify.stack import Stack
from turntap.errors import UnfinishedError
from turntap.stacks.client import Client
from turntap.stacks.fetch import Asker, perform
from turntap.stacks.lookups import Lookups
from turntap.stacks.upstream import Upstream
from turntap.store.recorder import Recorder, new_id
from turntap.wire.exchange import Ending, Exchange

_HEADERS = [("Content-Type", "application/json"), ("User-Agent", "turntap")]
_ANTHROPIC_VERSION = ("anthropic-version", "2023-06-01")
_GATEWAY_FAILURES = (502, 503, 504)
_MOST_SILENCES = 10


class DeadTargetError(UnfinishedError):
    """Sending more would measure nothing."""


class Target:
    def __init__(
        self, upstream: Upstream, recorder: Recorder, *, deadline: float, identify: bool = True
    ) -> None:
        self.upstream = upstream
        self._recorder = recorder
        self._deadline = deadline
        self._client = Client(upstream)
        self._credentials = upstream.credentials()
        self._lookups = Lookups(self._client, self._learned) if identify else None
        self._stacks: defaultdict[str, asyncio.Future[Stack]] = defaultdict(asyncio.Future)
        self._silences = 0

    @property
    def ask(self) -> Asker:
        return Asker(self._client, self._credentials)

    async def check_alive(self) -> None:
        try:
            (await self._client.connect()).retire()
        except OSError as error:
            raise DeadTargetError(self.upstream.explain(error)) from None

    async def aclose(self) -> None:
        if self._lookups:
            await self._lookups.close()
        self._client.close()

    async def stack(self, model: str) -> Stack:
        lookup = self._lookup(model)
        if lookup is None:
            return Stack()
        answer = self._stacks[lookup]
        return answer.result() if answer.done() else await asyncio.shield(answer)

    async def send(self, exchange: Exchange, model: str) -> None:
        """Send it once, and record it. A request that reached nobody is not recorded, and so stays to be sent."""
        exchange.id, exchange.upstream, exchange.connection = (
            new_id(),
            self.upstream.name,
            self._recorder.name,
        )
        exchange.lookup = self._lookup(model)
        exchange.request_headers = _HEADERS + self._credentials
        if (exchange.sent_path or exchange.path).endswith("/messages"):
            keys = [("x-api-key", value.removeprefix("Bearer ")) for _, value in self._credentials]
            exchange.request_headers += [_ANTHROPIC_VERSION, *keys]
        await perform(self._client, exchange, self._deadline)
        if exchange.ending is Ending.UNREACHABLE:
            raise DeadTargetError(exchange.fault)
        if not self._recorder.whole(exchange):
            raise UnfinishedError("A reply could not be recorded. Free some disk space.")
        silent = exchange.status is None or exchange.status in _GATEWAY_FAILURES
        self._silences = self._silences + 1 if silent else 0
        if self._silences >= _MOST_SILENCES:
            last = exchange.fault or f"It got status {exchange.status}."
            raise DeadTargetError(
                f"{self.upstream.url} answered none of the last {_MOST_SILENCES} requests. {last} Check the server."
            )

    def _lookup(self, model: str) -> str | None:
        if self._lookups is None:
            return None
        self._lookups.check_era()
        return self._lookups.id_for(model, self._credentials)

    def _learned(self, lookup: str, upstream: str, model: str, asked: float, stack: Stack) -> None:
        self._stacks[lookup].set_result(stack)  # first, so that a fault in recording leaves nobody waiting
        self._recorder.lookup(lookup, upstream, model, asked, stack)
