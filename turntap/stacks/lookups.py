"""Schedules look-ups: one for each model, and another when the server may have changed or could not yet tell."""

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
from turntap.stacks.registry import STACKS, identify
from turntap.stacks.upstream import Upstream
from turntap.wire.exchange import Exchange

_CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key")
_MAX_MODELS = 256
_CLOSE_TIMEOUT = 3.0
_REPLY_POLL = 0.05  # polling keeps a callback off the forwarding path
_FIRST_RETRY_DELAY = 5.0
_RETRY_DELAY_GROWTH = 4  # a server that will never tell is asked eight times in its first day
_MAX_AGE = 60.0  # behind a gateway, a server can restart while our connections last
_MAX_REVISION_AGE = 1.0  # `ollama create` replaces a model with no restart

OnLookup = Callable[[str, str, str, float, StackInfo], None]
"""Takes the look-up's id, the upstream's name, the model, when it was asked, and the answer."""

_log = logging.getLogger(__name__)


@dataclass
class _ScheduledLookup:
    retry_delay: float  # how long its answer stands if it has gaps
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    expires: float = math.inf
    revision_expires: float = math.inf
    revision: str | None = None  # the server's, from before it answered
    stack: StackInfo | None = None
    is_unconfirmed: bool = False  # the server did not answer, so this is the answer before it
    exchanges: list[Exchange] = field(default_factory=list)  # those that got its id before the answer came


class LookupScheduler:
    """Asks in the background. `client` is the one that carries the traffic, and so sees the server restart.

    With `rechecks`, a request also has an old answer checked. It is tied to the new answer, and does not wait for it.
    """

    def __init__(
        self, upstream: Upstream, client: Client, on_answer: OnLookup, *, rechecks: bool = False
    ) -> None:
        self._upstream = upstream
        self._client = client
        self._on_answer = on_answer
        self._rechecks = rechecks
        self._was_identified = False  # then silence is an outage, and no server that will never tell
        self._generation = client.generation()
        self._latest: dict[str, _ScheduledLookup] = {}  # by model
        self._tasks: set[asyncio.Task[None]] = set()

    def current_id(self, model: str, headers: Headers, exchange: Exchange | None = None) -> str | None:
        """Return at once the id of the model's look-up. If one is due, start it with the request's credentials.

        Where it lacks the context size, it is asked once more when `exchange` has made the server load the model.
        Where it tells nothing new, `exchange` is given the id of the look-up before it.
        """
        generation = self._client.generation()
        if generation != self._generation:
            _log.debug("%s may have restarted: its look-ups no longer hold", self._upstream.url)
            self._generation = generation
            self._latest.clear()
        lookup = last = self._latest.get(model)
        if not last and len(self._latest) >= _MAX_MODELS and not self._make_room():
            return None
        if not lookup or time.monotonic() >= min(lookup.expires, lookup.revision_expires):
            self._latest[model] = lookup = _ScheduledLookup(_FIRST_RETRY_DELAY)
            task = asyncio.create_task(self._ask(lookup, last, model, credentials_of(headers), exchange))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        if exchange and not lookup.stack:
            lookup.exchanges.append(exchange)
        return lookup.id

    async def close(self) -> None:
        """Wait briefly for the look-ups under way, and cancel the rest."""
        if self._tasks:
            _, late = await asyncio.wait(self._tasks, timeout=_CLOSE_TIMEOUT)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    def _make_room(self) -> bool:
        """Forget a model whose answer is due to be asked again anyway. Return whether there was one."""
        now = time.monotonic()
        expired = next((model for model, lookup in self._latest.items() if lookup.expires <= now), None)
        return expired is not None and bool(self._latest.pop(expired))

    async def _ask(
        self,
        lookup: _ScheduledLookup,
        last: _ScheduledLookup | None,
        model: str,
        credentials: Headers,
        exchange: Exchange | None,
    ) -> None:
        asked, known = time.time(), last.stack if last and self._rechecks else None
        if last and known and await self._has_same_revision(lookup, last, credentials):
            lookup.retry_delay, lookup.expires, stack = last.retry_delay, last.expires, known
            lookup.is_unconfirmed = last.is_unconfirmed
        else:
            _log.debug("look-up %s: asking %s about %r", lookup.id, self._upstream.url, model)
            stack = await identify(MetadataClient(self._upstream, credentials), model)
            if last and known and not last.is_unconfirmed and _tells_less(stack, known):
                stack, lookup.is_unconfirmed = known, True  # a busy server may miss one question
            elif stack.lacks_context and exchange:
                if _is_waiting(exchange):  # the rest is worth having, however long the reply takes
                    self._answer(lookup, last, model, asked, stack)
                stack = await self._add_context(stack, model, credentials, exchange)
            _log.debug("look-up %s: answered %s %s", lookup.id, stack.name, stack.version or "")
            self._set_expiry(lookup, last, stack)
        if self._rechecks and stack.name in STACKS and STACKS[stack.name].fetch_revision:
            lookup.revision_expires = time.monotonic() + _MAX_REVISION_AGE
        self._answer(lookup, last, model, asked, stack)

    async def _has_same_revision(
        self, lookup: _ScheduledLookup, last: _ScheduledLookup, credentials: Headers
    ) -> bool:
        """Fetch the revision, and return whether the last answer still stands by it."""
        stack = STACKS.get(last.stack.name) if last.stack else None
        if stack and stack.fetch_revision:
            fetched = await stack.fetch_revision(MetadataClient(self._upstream, credentials))
            lookup.revision = fetched or last.revision
        return lookup.revision == last.revision and time.monotonic() < last.expires

    async def _add_context(
        self, stack: StackInfo, model: str, credentials: Headers, exchange: Exchange
    ) -> StackInfo:
        while _is_waiting(exchange):
            await asyncio.sleep(_REPLY_POLL)
        if 400 <= (exchange.status or 0) < 500:  # a refusal loads nothing
            return stack
        loaded = await identify(MetadataClient(self._upstream, credentials), model)
        return replace(stack, context_size=loaded.context_size)

    def _set_expiry(self, lookup: _ScheduledLookup, last: _ScheduledLookup | None, stack: StackInfo) -> None:
        self._was_identified |= stack.name in STACKS
        age = _MAX_AGE if self._rechecks and self._was_identified else math.inf
        # The server may be loading, the model not yet pulled or loaded, or this request's key wrong.
        if lookup.is_unconfirmed or _has_gaps(stack):
            if last and last.stack and _has_gaps(last.stack):
                lookup.retry_delay = last.retry_delay * _RETRY_DELAY_GROWTH
            age = min(age, lookup.retry_delay)
        lookup.expires = time.monotonic() + age

    def _answer(
        self,
        lookup: _ScheduledLookup,
        last: _ScheduledLookup | None,
        model: str,
        asked: float,
        stack: StackInfo,
    ) -> None:
        """Hand the answer over. One that tells nothing new is not, if no stored exchange can name it."""
        exchanges, is_first = lookup.exchanges, lookup.stack is None
        lookup.stack, lookup.exchanges = stack, []
        is_repeat = is_first and last and stack == last.stack and not stack.lacks_context
        if last and is_repeat and exchanges and all(map(_is_waiting, exchanges)):
            lookup.id = last.id
            for exchange in exchanges:
                exchange.lookup = last.id
        else:
            self._on_answer(lookup.id, self._upstream.name, model, asked, stack)


def _has_gaps(stack: StackInfo) -> bool:
    return stack.takes_tools is None or stack.context_size is None


def _tells_less(new: StackInfo, old: StackInfo) -> bool:
    return bool((old.version and not new.version) or (old.template_hash and not new.template_hash))


def credentials_of(headers: Headers) -> Headers:
    """Return the headers of a request that a look-up needs, to be let in as that request is."""
    return [(name, value) for name, value in headers if name.lower() in _CREDENTIAL_HEADERS]


def _is_waiting(exchange: Exchange) -> bool:
    return exchange.status is None and not exchange.ended
