"""Keeps the latest look-up of each model for the hooks that rewrite requests, and tells when the server changes."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from turntap.classify.stack_info import StackInfo
from turntap.errors import InputError
from turntap.http.client import Client
from turntap.http.headers import Headers
from turntap.stacks.registry import identify
from turntap.stacks.upstream import Upstream

MAX_AGE = 10.0  # seconds. `ollama create` can replace a model with no restart
MAX_UNCONFIRMED = 900.0  # for a server whose look-up would not show a change
PATIENCE = 2.0
PROBE_INTERVAL = 0.5
_MAX_MODELS = 256


@dataclass
class _WatchedModel:
    generation: int  # the client's, when this was last known to hold
    confirmed: float
    failed_connections: int  # the client's, when the server was last known to have stayed up
    stack: StackInfo | None = None
    asking: asyncio.Task[None] | None = None
    asked: float = 0.0


class ServerWatch:
    """`client` is the one that carries the traffic, and so sees when the server may have restarted."""

    def __init__(self, upstream: Upstream, client: Client, *, may_ask: bool) -> None:
        self.on_change: Callable[[str], None] = lambda model: None
        self._upstream, self._client, self._may_ask = upstream, client, may_ask
        self._models: dict[str, _WatchedModel] = {}
        self._probing: asyncio.Task[None] | None = None
        self._probe_until = 0.0

    def start(self) -> None:
        """Look up the model that the user named, so that its first request need not wait or fail."""
        if self._upstream.model and self._may_ask:
            with suppress(InputError):  # the first request brings a key
                self._ask(self._upstream.model, self._upstream.api_key_headers())

    async def close(self) -> None:
        tasks = [watched.asking for watched in self._models.values() if watched.asking]
        tasks += [self._probing] if self._probing else []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def stack(self, model: str) -> StackInfo | None:
        """Return at once the latest answer, however old."""
        watched = self._models.get(model)
        return watched.stack if watched else None

    def awaits_first_answer(self, model: str) -> bool:
        return self._may_ask and self.stack(model) is None

    def watch_for_restart(self) -> None:
        """Probe the server for a while, so that a pause between turns is not taken for a restart, nor the reverse."""
        self._probe_until = time.monotonic() + MAX_UNCONFIRMED
        if self._probing is None or self._probing.done():
            self._probing = asyncio.create_task(self._probe())

    def take_answer(self, model: str, stack: StackInfo) -> None:
        watched = self._watch(model)
        if watched.stack and _settings(watched.stack) != _settings(stack):
            self.on_change(model)
        elif not _shows_changes(stack):
            self._forget_if_unconfirmed(model)
            watched.stack = stack
            return
        watched.stack = stack
        watched.generation, watched.confirmed = self._client.generation(), time.monotonic()

    async def current_stack(self, model: str, headers: Headers) -> StackInfo | None:
        """Return an answer that still holds. Where that takes a look-up, wait briefly for it.

        If the server is not known to be as it was, `on_change` is called first.
        """
        watched = self._watch(model)
        if watched.failed_connections != self._client.failed_connections:
            # It was down. A look-up does not show every flag that it may have been given since.
            watched.failed_connections = self._client.failed_connections
            self.on_change(model)
        is_old = time.monotonic() - watched.confirmed > MAX_AGE and _shows_changes(watched.stack)
        if self._may_ask and (not watched.stack or is_old or watched.generation != self._client.generation()):
            task = self._ask(model, headers)
            if (left := watched.asked + PATIENCE - time.monotonic()) > 0:
                await asyncio.wait([task], timeout=left)
        self._forget_if_unconfirmed(model)
        return watched.stack

    async def _probe(self) -> None:
        failed = self._client.failed_connections
        while time.monotonic() < self._probe_until and self._client.failed_connections == failed:
            await self._client.probe()
            await asyncio.sleep(PROBE_INTERVAL)

    def _forget_if_unconfirmed(self, model: str) -> None:
        watched, generation, now = self._watch(model), self._client.generation(), time.monotonic()
        if watched.generation != generation or now - watched.confirmed > MAX_UNCONFIRMED:
            watched.generation, watched.confirmed = generation, now
            self.on_change(model)

    def _watch(self, model: str) -> _WatchedModel:
        if model not in self._models:
            if len(self._models) >= _MAX_MODELS:
                oldest = next(iter(self._models))
                if asking := self._models.pop(oldest).asking:
                    asking.cancel()
                self.on_change(oldest)
            client = self._client
            self._models[model] = _WatchedModel(
                client.generation(), time.monotonic(), client.failed_connections
            )
        return self._models[model]

    def _ask(self, model: str, headers: Headers) -> asyncio.Task[None]:
        from turntap.stacks.lookups import credentials_of
        from turntap.stacks.metadata_client import MetadataClient  # aiohttp would slow --no-identify's start

        async def ask() -> None:
            self.take_answer(
                model, await identify(MetadataClient(self._upstream, credentials_of(headers)), model)
            )

        watched = self._watch(model)
        if watched.asking is None or watched.asking.done():
            watched.asking, watched.asked = asyncio.create_task(ask()), time.monotonic()
        return watched.asking


def _shows_changes(stack: StackInfo | None) -> bool:
    """Whether the look-up sees the template. Then an equal answer means that a restart changed nothing for us."""
    return stack is not None and stack.takes_tools is not None


def _settings(stack: StackInfo) -> StackInfo:
    """Leave out what changes as a model is loaded."""
    return replace(stack, context_size=None, slots=None, takes_tools_evidence=None)
