"""Schedules look-ups: one for each model, and another when the server may have restarted or could not yet tell."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from turntap.classify.stack_info import StackInfo
from turntap.http.client import Client
from turntap.http.headers import Headers
from turntap.stacks.metadata_client import MetadataClient
from turntap.stacks.registry import identify
from turntap.stacks.upstream import Upstream
from turntap.wire.exchange import Exchange

_CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key")
_MAX_MODELS = 256
_CLOSE_TIMEOUT = 3.0
_REPLY_POLL = 0.05  # polling keeps a callback off the forwarding path
_FIRST_RETRY_DELAY = 5.0
_RETRY_DELAY_GROWTH = 4  # a server that will never tell is asked eight times in its first day

OnLookup = Callable[[str, str, str, float, StackInfo], None]
"""Takes the look-up's id, the upstream's name, the model, when it was asked, and the answer."""

_log = logging.getLogger(__name__)


@dataclass
class _ScheduledLookup:
    retry_delay: float  # how long its answer stands if it has gaps
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    expires: float = math.inf


class LookupScheduler:
    """Asks in the background. `client` is the one that carries the traffic, and so sees the server restart."""

    def __init__(self, upstream: Upstream, client: Client, on_answer: OnLookup) -> None:
        self._upstream = upstream
        self._client = client
        self._on_answer = on_answer
        self._generation = client.generation()
        self._latest: dict[str, _ScheduledLookup] = {}  # by model
        self._tasks: set[asyncio.Task[None]] = set()

    def current_id(self, model: str, headers: Headers, exchange: Exchange | None = None) -> str | None:
        """Return at once the id of the model's look-up. If one is due, start it with the request's credentials.

        Where it lacks the context size, it is asked once more when `exchange` has made the server load the model.
        """
        generation = self._client.generation()
        if generation != self._generation:
            _log.debug("%s may have restarted: its look-ups no longer hold", self._upstream.url)
            self._generation = generation
            self._latest.clear()
        last = self._latest.get(model)
        if last and time.monotonic() < last.expires:
            return last.id
        if not last and len(self._latest) >= _MAX_MODELS:
            return None
        lookup = _ScheduledLookup(last.retry_delay * _RETRY_DELAY_GROWTH if last else _FIRST_RETRY_DELAY)
        self._latest[model] = lookup
        task = asyncio.create_task(self._ask(lookup, model, credentials_of(headers), exchange))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return lookup.id

    async def close(self) -> None:
        """Wait briefly for the look-ups under way, and cancel the rest."""
        if self._tasks:
            _, late = await asyncio.wait(self._tasks, timeout=_CLOSE_TIMEOUT)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    async def _ask(
        self, lookup: _ScheduledLookup, model: str, credentials: Headers, exchange: Exchange | None
    ) -> None:
        _log.debug("look-up %s: asking %s about %r", lookup.id, self._upstream.url, model)
        asked = time.time()
        stack = await identify(MetadataClient(self._upstream, credentials), model)
        if stack.lacks_context and exchange:
            if _is_waiting(exchange):  # the rest is worth having, however long the reply takes
                self._on_answer(lookup.id, self._upstream.name, model, asked, stack)
            while _is_waiting(exchange):
                await asyncio.sleep(_REPLY_POLL)
            if not 400 <= (exchange.status or 0) < 500:  # a refusal loads nothing
                loaded = await identify(MetadataClient(self._upstream, credentials), model)
                stack = replace(stack, context_size=loaded.context_size)
        _log.debug("look-up %s: answered %s %s", lookup.id, stack.name, stack.version or "")
        # The server may be loading, the model not yet pulled or loaded, or this request's key wrong.
        if stack.takes_tools is None or stack.context_size is None:
            lookup.expires = time.monotonic() + lookup.retry_delay
        self._on_answer(lookup.id, self._upstream.name, model, asked, stack)


def credentials_of(headers: Headers) -> Headers:
    """Return the headers of a request that a look-up needs, to be let in as that request is."""
    return [(name, value) for name, value in headers if name.lower() in _CREDENTIAL_HEADERS]


def _is_waiting(exchange: Exchange) -> bool:
    return exchange.status is None and not exchange.ended
