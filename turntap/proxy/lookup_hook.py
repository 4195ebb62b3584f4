"""The hook that ties each turn to the look-up of its model, without making the request wait."""

import asyncio
import secrets
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from turntap.classify.stack_info import StackInfo
from turntap.http.client import Client
from turntap.http.headers import Headers
from turntap.proxy.hooks import LiveTurn
from turntap.stacks.lookups import LookupScheduler, OnLookup
from turntap.stacks.upstream import Upstream
from turntap.wire.apis import peek_model
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError
from turntap.wire.types import Api

_CLOSE_TIMEOUT = 3.0
_MAX_ANSWERS = 4096


class _LookupAnswer(NamedTuple):
    upstream: str
    model: str
    asked: float
    stack: StackInfo


class LookupHook:
    """Finds a request's model, and starts its look-up if one is due.

    A compressed request is unpacked in a thread, after it has gone out. Until then its exchange names a look-up
    of its own. If the exchange is recorded that way, the model's answer is stored under that id too.
    """

    def __init__(self, upstream: Upstream, client: Client, on_answer: OnLookup) -> None:
        self._scheduler = LookupScheduler(upstream, client, self._take_answer, rechecks=True)
        self._on_answer = on_answer
        self._answers: dict[str, _LookupAnswer] = {}
        self._aliases: defaultdict[str, list[str]] = defaultdict(list)  # by the look-up that they wait for
        self._thread = ThreadPoolExecutor(1, "turntap-unpack")  # one, so that one body is unpacked at a time
        self._tasks: set[asyncio.Task[None]] = set()

    def __call__(self, turn: LiveTurn) -> None:
        if turn.parsed or not turn.is_compressed:
            turn.exchange.lookup = self._scheduler.current_id(turn.model, turn.headers, turn.exchange)
            return
        turn.exchange.lookup = alias = secrets.token_hex(8)
        task = asyncio.create_task(self._attach_later(turn, turn.exchange, alias))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        if self._tasks:
            _, late = await asyncio.wait(self._tasks, timeout=_CLOSE_TIMEOUT)
            for task in late:
                task.cancel()
        self._thread.shutdown(wait=False, cancel_futures=True)
        await self._scheduler.close()

    async def _attach_later(self, turn: LiveTurn, exchange: Exchange, alias: str) -> None:
        loop = asyncio.get_running_loop()
        model = await loop.run_in_executor(self._thread, _unpack_model, turn.api, turn.body, turn.headers)
        lookup_id = self._scheduler.current_id(model, turn.headers, exchange)
        if not exchange.ended:
            exchange.lookup = lookup_id
        elif lookup_id in self._answers:
            self._on_answer(alias, *self._answers[lookup_id])
        elif lookup_id:
            self._aliases[lookup_id].append(alias)

    def _take_answer(self, lookup_id: str, upstream: str, model: str, asked: float, stack: StackInfo) -> None:
        self._answers[lookup_id] = answer = _LookupAnswer(upstream, model, asked, stack)
        if len(self._answers) > _MAX_ANSWERS:
            del self._answers[next(iter(self._answers))]
        for each in (lookup_id, *self._aliases.pop(lookup_id, ())):
            self._on_answer(each, *answer)


def _unpack_model(api: Api, body: bytes, headers: Headers) -> str:
    try:
        return peek_model(api, decompress(body, headers))
    except UnreadableError:
        return ""
