"""Serves a recording in place of its server, with its failures and, on request, its pace."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import asdict, dataclass, field, replace
from os.path import commonprefix
from typing import Any

import orjson

from turntap.classify.describe import SHORT_ID
from turntap.classify.stack_info import StackInfo
from turntap.http.access import AccessPolicy
from turntap.http.address import base_url
from turntap.http.headers import end_to_end_headers, header, without_headers
from turntap.http.server import RequestHandler, Server, ServerRequest, reason_phrase
from turntap.proxy.base_urls import correct_v1
from turntap.proxy.exchange_recorder import read_labels
from turntap.proxy.flow import format_error
from turntap.stacks.registry import PLAYBACK_FIELD
from turntap.store.database import DamagedRowError
from turntap.text import counted, json_text, one_line
from turntap.wire import request_diff
from turntap.wire.apis import PATHS, detect_api, read_reply, read_request
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.ignored_fields import IgnoredFields
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Api, Request

_EXCERPT_WIDTH = 60
_MAX_BODY = 128 << 20
_EXTRA_HANG = 30.0  # how long past the recorded hang-up a more patient client is kept waiting
_PROXY_ERRORS = {
    Ending.UNREACHABLE: (502, "unreachable"),
    Ending.INVALID_HTTP: (502, "invalid_http"),
    Ending.DEADLINE: (504, "timeout"),
}
_EVENT = re.compile(rb"[^\n]*\n+|[^\n]+")


class PlaybackIndex:
    """Finds the exchange that answers a request, by the hash of what the stack got. It holds only ids."""

    def __init__(
        self,
        ids: Iterable[str],
        load: Callable[[str], Exchange],
        stacks: Mapping[str, StackInfo],
        *,
        ignored: IgnoredFields | None = None,
        play_once: bool = False,
    ) -> None:
        self._ignored = ignored or IgnoredFields()
        self._play_once = play_once  # a request that has used up its answers is a miss
        self.stacks = stacks  # by model
        self._load = load  # fetches an exchange when it is played
        self._ids_by_hash: dict[int, list[str]] = {}
        self._times_played: Counter[int] = Counter()
        self.damaged: list[str] = []  # a message for each exchange that cannot be read
        for exchange_id in ids:
            try:
                exchange = load(exchange_id)
            except DamagedRowError as error:
                self.damaged.append(str(error))
                continue
            if exchange.ending is not Ending.REFUSED:
                key = self._hash(parse_exchange(exchange).upstream_request, exchange.upstream_body)
                self._ids_by_hash.setdefault(key, []).append(exchange.id)

    def __len__(self) -> int:
        return sum(map(len, self._ids_by_hash.values()))

    @property
    def played(self) -> int:
        """How many requests were answered."""
        return self._times_played.total()

    def next_answer(self, request: Request, body: bytes) -> Exchange | None:
        """Return the request's recorded answers in order, one a call, and then from the first again."""
        key = self._hash(request, body)
        ids = self._ids_by_hash.get(key)
        if not ids or (self._play_once and self._times_played[key] == len(ids)):
            return None
        self._times_played[key] += 1
        return self._load(ids[(self._times_played[key] - 1) % len(ids)])

    def explain_miss(self, request: Request, raw_body: bytes) -> str:
        """Name the nearest recorded request, and the first place where this one differs from it."""
        if not self._ids_by_hash:
            return "This request is not in the recording, which has no turns."
        if ids := self._ids_by_hash.get(self._hash(request, raw_body)):
            times = counted(len(ids), "time")
            return f"This request was recorded {times}, as {ids[0][:SHORT_ID]}, and has now come once more."
        request = self._without_ignored(request)
        features = request_diff.request_features(request)

        def similarity(exchange_id: str) -> tuple[bool, float, int]:
            other = self._load_request(exchange_id)
            theirs = request_diff.request_features(other)
            last_texts = [each.messages[-1].text if each.messages else "" for each in (request, other)]
            shared = len(features & theirs) / (len(features | theirs) or 1)
            return other.api is request.api, shared, _common_prefix_length(*last_texts)

        nearest_id = max((ids[0] for ids in self._ids_by_hash.values()), key=similarity)
        nearest = self._load_request(nearest_id)
        opening = f"This request is not in the recording. The nearest is {nearest_id[:SHORT_ID]}, which"
        if self.damaged:
            opening = f"{counted(len(self.damaged), 'damaged exchange')} cannot be played back. {opening}"
        if nearest.api is not request.api:
            return f"{opening} went to {PATHS[nearest.api]}. Record this request too."
        recorded_body, body = request_diff.comparable_body(nearest), request_diff.comparable_body(request)
        difference = request_diff.first_difference(recorded_body, body)
        if difference is None:
            return f"{opening} is spelt differently. Record this request too."
        was, now = _excerpts(difference.left, difference.right)
        return f"{opening} first differs at {one_line(difference.path)}: it has {was}, and this has {now}."

    def _load_request(self, exchange_id: str) -> Request:
        return self._without_ignored(parse_exchange(self._load(exchange_id)).upstream_request)

    def _without_ignored(self, request: Request) -> Request:
        return replace(request, body=self._ignored.remove_from(request.body))

    def _hash(self, request: Request, raw_body: bytes) -> int:
        return request_diff.hash_request(self._without_ignored(request), raw_body)


def _common_prefix_length(left: str, right: str) -> int:
    return len(commonprefix([left, right]))  # noqa: RUF071  # by character, as we want


def _excerpts(*values: Any) -> list[str]:
    """Return each value as text, from just before the place where they differ."""
    texts = ["nothing" if value is request_diff.ABSENT else json_text(value) for value in values]
    start = max(_common_prefix_length(*texts) - _EXCERPT_WIDTH // 3, 0)
    return [("…" if start else "") + one_line(text[start:], _EXCERPT_WIDTH) for text in texts]


@asynccontextmanager
async def open_playback(
    index: PlaybackIndex,
    policy: AccessPolicy,
    port: int,
    warn: Callable[[str], None],
    *,
    paced: bool = False,
    on_other_route: Callable[[str, str], None] = lambda method, route: None,
) -> AsyncIterator[str]:
    """Serve the recording for the length of the block. Yield the base URL.

    `warn` is told of each turn that gets no recorded answer, and `on_other_route` of each request that cannot have one.
    """

    def accept(request: ServerRequest) -> RequestHandler | None:
        path = correct_v1(read_labels(request.target, []).path, "")
        if api := detect_api(request.method, path):
            request.send_100_continue()
            return _PlaybackHandler(request, api, index, warn, paced)
        route = path.partition("?")[0]
        if lists_models(route):
            request.answer(200, [("Content-Type", "application/json")], _list_models(index))
        else:
            on_other_route(request.method, route)
            request.refuse(404, "not_recorded", "Playback serves only turns and the list of models.")
        return None

    server = Server(accept, policy, format_error)
    port = await server.listen(policy.host, port)
    async with aclosing(server):
        yield base_url(policy.host, port)


def lists_models(route: str) -> bool:
    """Whether playback answers this route with the list of the recorded models."""
    return route.endswith("/models")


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
            self.warn(message)
            self.request.refuse(413, "body_too_large", message)
        elif last:
            try:
                self._answer(bytes(self.body))
            except DamagedRowError as error:
                self.warn(str(error))
                self.request.refuse(500, "damaged", str(error))

    def _answer(self, body: bytes) -> None:
        parsed = read_request(self.api, body, self.request.headers)
        if recorded := self.index.next_answer(parsed, body):
            self.task = asyncio.create_task(self._play(recorded))
        else:
            message = self.index.explain_miss(parsed, body)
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
