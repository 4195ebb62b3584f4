"""The hooks that keep `previous_response_id` working after a turn that the server does not have as the client does."""

import asyncio
import re
from collections import OrderedDict
from collections.abc import Awaitable
from dataclasses import dataclass, field
from functools import partial

from turntap.channels.response_cache import PreviousResponseCache
from turntap.http.headers import Headers
from turntap.proxy.hooks import LiveTurn, ReplyFilter
from turntap.proxy.offload import run_by_size
from turntap.wire.apis import APIS, read_reply
from turntap.wire.encoding import MAX_BODY
from turntap.wire.exchange import Ending

_NAMES_RESPONSE = re.compile(rb'"previous_response_id"\s*:\s*"')
_MAX_EDITED_IDS = 4096  # as many as the cache holds


class PreviousResponses:
    """Remembers the conversations of the Responses API. Run `restore` before other hooks, and `remember` after.

    With `trust_server`, a request that continues a response which passed unchanged is left to the server.
    """

    def __init__(self, *, trust_server: bool) -> None:
        self._trust_server = trust_server
        self._cache = PreviousResponseCache()
        self._edited: OrderedDict[str, None] = OrderedDict()  # ids of the responses that turntap changed
        self._caching: set[asyncio.Task[None]] = set()

    def restore(self, turn: LiveTurn) -> Awaitable[None] | None:
        """Give the request the conversation that its `previous_response_id` names, if we know it."""
        if not APIS[turn.api].stores_responses:
            return None
        if not (turn.is_compressed or _NAMES_RESPONSE.search(turn.client_body)):
            return None
        return self._restore(turn)

    def remember(self, turn: LiveTurn) -> ReplyFilter | None:
        """Cache the reply of a turn that a later request may continue."""
        return _CachingFilter(self, turn) if APIS[turn.api].stores_responses else None

    def cache_later(self, turn: LiveTurn, status: int, headers: Headers, body: bytes) -> None:
        task = asyncio.create_task(self._cache_reply(turn, status, headers, body))
        self._caching.add(task)
        task.add_done_callback(self._caching.discard)

    async def _restore(self, turn: LiveTurn) -> None:
        request = await turn.read_request()
        if self._caching:
            await asyncio.wait(self._caching)
        turn.parsed = self._cache.resolve_request(request)
        is_left_to_server = self._trust_server and request.previous_response_id not in self._edited
        turn.needs_history = turn.parsed is not request and not is_left_to_server

    async def _cache_reply(self, turn: LiveTurn, status: int, headers: Headers, body: bytes) -> None:
        request = await turn.read_request()
        if request.previous_response_id or request.body.get("store") is False:
            return  # we lack its earlier turns, or nothing may continue it
        reply = turn.reply or await run_by_size(
            len(body), partial(read_reply, turn.api, body, headers, status)
        )
        if not reply.complete or reply.error:
            return
        self._cache.remember_response(reply.id, request, reply)
        if turn.reply or turn.exchange.notes.get("live_repairs"):
            self._edited[reply.id] = None
            if len(self._edited) > _MAX_EDITED_IDS:
                self._edited.popitem(last=False)


@dataclass(eq=False)
class _CachingFilter(ReplyFilter):
    """Passes a reply on unchanged, and then has it cached."""

    responses: PreviousResponses
    turn: LiveTurn
    status: int = 0
    headers: Headers = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)

    def start(self, status: int, reason: str, headers: Headers) -> None:
        self.status, self.headers = status, headers
        super().start(status, reason, headers)

    def write(self, data: bytes) -> None:
        self._keep(data)
        super().write(data)

    def finish(self, data: bytes, *, whole: bool) -> None:
        self._keep(data)
        super().finish(data, whole=whole)
        self._cache()

    def cancel(self) -> None:
        if self.turn.exchange.ending is not Ending.DEADLINE:  # a client may leave at the last event
            self._cache()

    def _keep(self, data: bytes) -> None:
        if len(self.body) <= MAX_BODY:  # a longer one cannot be read anyway
            self.body += data

    def _cache(self) -> None:
        if self.body:
            self.responses.cache_later(self.turn, self.status, self.headers, bytes(self.body))
            self.body.clear()
