"""Looking a server up once for each model, and again when it may have restarted."""

import asyncio
import secrets
import time
from collections.abc import Callable

from turntap.classify.stack import Stack
from turntap.stacks.client import Client
from turntap.stacks.fetch import Asker
from turntap.stacks.identify import identify
from turntap.wire.exchange import Headers

_CREDENTIALS = ("authorization", "x-api-key", "api-key")
_MAX_MODELS = 256
_LAST_WAIT = 3.0

Learned = Callable[[str, str, str, float, Stack], None]
"""Takes the look-up's id, the upstream's name, the model, when it was asked, and the answer."""


class Lookups:
    def __init__(self, client: Client, learned: Learned) -> None:
        self._client = client
        self._side = Client(client.upstream)  # connections of its own, which traffic never waits behind
        self._learned = learned
        self._era = client.era()
        self._ids: dict[str, str] = {}
        self._asking: set[asyncio.Task[None]] = set()

    def check_era(self) -> None:
        """Call before sending a request, whose new connection would hide that the old ones were lost."""
        if (era := self._client.era()) != self._era:
            self._era = era
            self._ids.clear()

    def id_for(self, model: str, headers: Headers) -> str | None:
        """Returns at once. The request's own credentials are used to ask."""
        if model not in self._ids and len(self._ids) < _MAX_MODELS:
            self._ids[model] = lookup_id = secrets.token_hex(8)
            credentials = [line for line in headers if line[0].lower() in _CREDENTIALS]
            task = asyncio.create_task(self._ask(lookup_id, model, credentials))
            self._asking.add(task)
            task.add_done_callback(self._asking.discard)
        return self._ids.get(model)

    async def close(self) -> None:
        if self._asking:
            _, late = await asyncio.wait(self._asking, timeout=_LAST_WAIT)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)
        self._side.close()

    async def _ask(self, lookup_id: str, model: str, credentials: Headers) -> None:
        asked = time.time()
        stack = await identify(Asker(self._side, credentials), model)
        self._learned(lookup_id, self._client.upstream.name, model, asked, stack)
