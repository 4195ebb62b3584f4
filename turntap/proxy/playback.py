"""Serving a recording in place of its server."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict

import orjson

from turntap.http.access import AccessPolicy
from turntap.http.headers import end_to_end, header, without
from turntap.http.server import Server
from turntap.http.server_request import Handler, ServerRequest, reason_for
from turntap.proxy.labels import read_labels
from turntap.proxy.playback_index import Library, request_as_sent
from turntap.proxy.proxy import listening
from turntap.stacks.identify import PLAYBACK_FIELD
from turntap.wire.apis import detect_api, read_reply, read_request
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.types import Api

_MAX_BODY = 128 << 20
_EXTRA_HANG = 30.0  # how long past the recorded hang-up a more patient client is kept waiting
_OUR_ERRORS = {Ending.UNREACHABLE: (502, "unreachable"), Ending.DEADLINE: (504, "timeout")}
_EVENT = re.compile(rb"[^\n]*\n+|[^\n]+")


@asynccontextmanager
async def playing(
    library: Library, guard: AccessPolicy, port: int, warn: Callable[[str], None], *, paced: bool = False
) -> AsyncIterator[str]:
    """Yields the base URL."""

    def accept(visit: ServerRequest) -> Handler | None:
        if not guard.admit(visit):
            return None
        path = read_labels(visit.target, []).path
        if api := detect_api(visit.method, path):
            return _Play(visit, api, library, warn, paced)
        if path.partition("?")[0].endswith("/models"):
            visit.answer(200, [("Content-Type", "application/json")], _models_of(library))
        else:
            visit.refuse(404, "not_recorded", "Playback serves only turns and the list of models.")
        return None

    async with listening(Server(accept), guard.host, port) as url:
        yield url


def _models_of(library: Library) -> bytes:
    models = [
        {"id": model, "object": "model", "created": 0, "owned_by": "turntap", PLAYBACK_FIELD: asdict(stack)}
        for model, stack in library.stacks.items()
    ]
    return orjson.dumps({"object": "list", "data": models})


class _Play:
    def __init__(
        self, visit: ServerRequest, api: Api, library: Library, warn: Callable[[str], None], paced: bool
    ) -> None:
        self._visit = visit
        self._api = api
        self._library = library
        self._warn = warn
        self._paced = paced
        self._body = bytearray()
        self._task: asyncio.Task[None] | None = None
        visit.invite_body()

    def on_upload(self, data: bytes, *, last: bool) -> None:
        self._body += data
        if len(self._body) > _MAX_BODY:
            self._visit.refuse(
                413, "body_too_large", f"The request is over playback's limit of {_MAX_BODY >> 20} MB."
            )
        elif last:
            body = bytes(self._body)
            request = read_request(self._api, body, self._visit.headers)
            if recorded := self._library.next_answer(request, body):
                self._task = asyncio.create_task(self._play(recorded))
            else:
                message = self._library.explain_miss(request)
                self._warn(message)
                self._visit.refuse(404, "not_recorded", message)

    def on_download_blocked(self, blocked: bool) -> None:
        pass  # the reply is in memory anyway

    def on_leave(self, *, stopped: bool) -> None:
        if self._task:
            self._task.cancel()

    async def _play(self, recorded: Exchange) -> None:
        visit, clock = self._visit, asyncio.get_running_loop().time
        start = clock()

        async def until(moment: float) -> None:
            if self._paced:
                await asyncio.sleep(start + moment - recorded.started - clock())

        ending = _ending_of(recorded)
        if recorded.status is not None:
            first, last = recorded.first_byte or recorded.started, recorded.last_byte or recorded.started
            pieces = _EVENT.findall(recorded.response_body) if self._paced and recorded.reads > 1 else []
            pieces = pieces or [recorded.response_body]
            await until(first)
            headers = end_to_end(recorded.response_headers)
            if header(headers, "content-length") != str(len(recorded.response_body)):
                headers = without(headers, "content-length")  # it was cut, or a key in it was redacted
            visit.start(recorded.status, reason_for(recorded.status), headers)
            for number, piece in enumerate(pieces):
                await until(first + (last - first) * number / max(len(pieces) - 1, 1))
                visit.write(piece)
        await until(recorded.ended)
        if ending is Ending.COMPLETE:
            visit.finish()
        elif ending in _OUR_ERRORS and not visit.replying:
            visit.refuse(*_OUR_ERRORS[ending], f"As recorded: {recorded.fault}")
        else:
            if ending is Ending.CLIENT_LEFT:
                await asyncio.sleep(_EXTRA_HANG + (0 if self._paced else recorded.ended - recorded.started))
            visit.cut()


def _ending_of(recorded: Exchange) -> Ending:
    """A client may close as soon as it has the last event, and that is no failure to reproduce."""
    if recorded.ending in (Ending.CLIENT_LEFT, Ending.STOPPED) and recorded.status:
        api = request_as_sent(recorded)[0].api
        if read_reply(api, recorded.response_body, recorded.response_headers).complete:
            return Ending.COMPLETE
    return recorded.ending
