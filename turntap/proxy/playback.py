"""Serves a recording in place of its server, with its failures and, on request, its pace."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import asdict, dataclass, field

import orjson

from turntap.http.access import AccessPolicy
from turntap.http.address import base_url
from turntap.http.headers import end_to_end_headers, header, without_headers
from turntap.http.server import Server
from turntap.http.server_request import RequestHandler, ServerRequest, reason_phrase
from turntap.proxy.flow import format_error
from turntap.proxy.labels import read_labels
from turntap.proxy.playback_index import PlaybackIndex
from turntap.stacks.identify import PLAYBACK_FIELD
from turntap.wire.apis import detect_api, read_reply, read_request
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Api

_MAX_BODY = 128 << 20
_EXTRA_HANG = 30.0  # how long past the recorded hang-up a more patient client is kept waiting
_PROXY_ERRORS = {Ending.UNREACHABLE: (502, "unreachable"), Ending.DEADLINE: (504, "timeout")}
_EVENT = re.compile(rb"[^\n]*\n+|[^\n]+")


@asynccontextmanager
async def open_playback(
    index: PlaybackIndex, policy: AccessPolicy, port: int, warn: Callable[[str], None], *, paced: bool = False
) -> AsyncIterator[str]:
    """Serve the recording for the length of the block. Yield the base URL."""

    def accept(request: ServerRequest) -> RequestHandler | None:
        path = read_labels(request.target, []).path
        if api := detect_api(request.method, path):
            request.send_100_continue()
            return _PlaybackHandler(request, api, index, warn, paced)
        if path.partition("?")[0].endswith("/models"):
            request.answer(200, [("Content-Type", "application/json")], _list_models(index))
        else:
            request.refuse(404, "not_recorded", "Playback serves only turns and the list of models.")
        return None

    server = Server(accept, policy, format_error)
    port = await server.listen(policy.host, port)
    async with aclosing(server):
        yield base_url(policy.host, port)


def _list_models(index: PlaybackIndex) -> bytes:
    models = [
        {"id": model, "object": "model", "created": 0, "owned_by": "turntap", PLAYBACK_FIELD: asdict(stack)}
        for model, stack in index.stacks.items()
    ]
    return orjson.dumps({"object": "list", "data": models})


@dataclass
class _PlaybackHandler:
    """Answers one turn's request from the recording."""

    request: ServerRequest
    api: Api
    index: PlaybackIndex
    warn: Callable[[str], None]
    paced: bool
    body: bytearray = field(default_factory=bytearray)
    task: asyncio.Task[None] | None = None

    def on_upload(self, data: bytes, *, last: bool) -> None:
        self.body += data
        if len(self.body) > _MAX_BODY:
            message = f"The request is over playback's limit of {_MAX_BODY >> 20} MB."
            self.request.refuse(413, "body_too_large", message)
        elif last:
            body = bytes(self.body)
            parsed = read_request(self.api, body, self.request.headers)
            if recorded := self.index.next_answer(parsed, body):
                self.task = asyncio.create_task(self._play(recorded))
            else:
                message = self.index.explain_miss(parsed)
                self.warn(message)
                self.request.refuse(404, "not_recorded", message)

    def on_download_blocked(self, blocked: bool) -> None:
        pass  # the reply is in memory anyway

    def on_disconnect(self, *, stopped: bool) -> None:
        if self.task:
            self.task.cancel()

    async def _play(self, recorded: Exchange) -> None:
        request, clock = self.request, asyncio.get_running_loop().time
        start = clock()

        async def keep_pace(recorded_time: float) -> None:
            if self.paced:
                await asyncio.sleep(start + recorded_time - recorded.started - clock())

        ending = _ending_to_reproduce(recorded)
        if recorded.status is not None:
            first, last = recorded.first_byte or recorded.started, recorded.last_byte or recorded.started
            events = _EVENT.findall(recorded.response_body) if self.paced and recorded.reads > 1 else []
            pieces = events or [recorded.response_body]
            await keep_pace(first)
            headers = end_to_end_headers(recorded.response_headers)
            if header(headers, "content-length") != str(len(recorded.response_body)):
                headers = without_headers(headers, "content-length")  # it was cut, or a key was redacted
            request.start(recorded.status, reason_phrase(recorded.status), headers)
            for number, piece in enumerate(pieces):
                await keep_pace(first + (last - first) * number / max(len(pieces) - 1, 1))
                request.write(piece)
        await keep_pace(recorded.ended)
        if ending is Ending.COMPLETE:
            request.finish()
        elif ending in _PROXY_ERRORS and not request.replying:
            request.refuse(*_PROXY_ERRORS[ending], f"As recorded: {recorded.fault}")
        else:
            if ending is Ending.CLIENT_LEFT:
                await asyncio.sleep(_EXTRA_HANG + (0 if self.paced else recorded.ended - recorded.started))
            request.abort()


def _ending_to_reproduce(recorded: Exchange) -> Ending:
    """Return the recorded ending, unless the client only closed as soon as it had the last event."""
    if recorded.ending in (Ending.CLIENT_LEFT, Ending.STOPPED) and recorded.status:
        api = parse_exchange(recorded).upstream_api
        if read_reply(api, recorded.response_body, recorded.response_headers).complete:
            return Ending.COMPLETE
    return recorded.ending
