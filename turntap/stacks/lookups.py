"""Looking a server up once for each model, and again when it may have restarted or could not yet tell."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from turntap.classify.stack_info import StackInfo
from turntap.http.client import Client
from turntap.http.headers import Headers
from turntap.stacks.identify import identify
from turntap.stacks.metadata_client import MetadataClient

_CREDENTIALS = ("authorization", "x-api-key", "api-key")
_MAX_MODELS = 256
_LAST_WAIT = 3.0
_FIRST_PAUSE = 5.0
_PAUSE_GROWTH = 4  # a server that will never tell is asked eight times in its first day

Learned = Callable[[str, str, str, float, StackInfo], None]
"""Takes the look-up's id, the upstream's name, the model, when it was asked, and the answer."""


@dataclass
class _Lookup:
    pause: float  # how long its answer stands if it has gaps
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    stands_until: float = math.inf


class Lookups:
    def __init__(self, client: Client, learned: Learned) -> None:
        self._client = client
        self._learned = learned
        self._era = client.era()
        self._latest: dict[str, _Lookup] = {}
        self._asking: set[asyncio.Task[None]] = set()

    def check_era(self) -> None:
        """Call before sending a request, whose new connection would hide that the old ones were lost."""
        if (era := self._client.era()) != self._era:
            self._era = era
            self._latest.clear()

    def id_for(self, model: str, headers: Headers) -> str | None:
        """Returns at once. The request's own credentials are used to ask."""
        last = self._latest.get(model)
        if last and time.monotonic() < last.stands_until:
            return last.id
        if not last and len(self._latest) >= _MAX_MODELS:
            return None
        self._latest[model] = lookup = _Lookup(last.pause * _PAUSE_GROWTH if last else _FIRST_PAUSE)
        credentials = [line for line in headers if line[0].lower() in _CREDENTIALS]
        task = asyncio.create_task(self._ask(lookup, model, credentials))
        self._asking.add(task)
        task.add_done_callback(self._asking.discard)
        return lookup.id

    async def close(self) -> None:
        if self._asking:
            _, late = await asyncio.wait(self._asking, timeout=_LAST_WAIT)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    async def _ask(self, lookup: _Lookup, model: str, credentials: Headers) -> None:
        asked = time.time()
        stack = await identify(MetadataClient(self._client.upstream, credentials), model)
        # The server may be loading, the model not yet pulled or loaded, or this request's key wrong.
        if stack.takes_tools is None or stack.context_size is None:
            lookup.stands_until = time.monotonic() + lookup.pause
        self._learned(lookup.id, self._client.upstream.name, model, asked, stack)
