"""A flow that is rewritten for a channel on its way out, and handed back in the client's own API."""

from dataclasses import dataclass, field, replace

from turntap.channels import Rewrite, rewrite
from turntap.channels.caps import EpisodeCaps
from turntap.channels.errors import ChannelError
from turntap.channels.names import Channel
from turntap.channels.options import RewriteOptions
from turntap.channels.response_cache import PreviousResponseCache
from turntap.channels.response_translator import WRITERS, ResponseTranslator
from turntap.channels.streaming_parser import StreamingReplyParser
from turntap.classify.causes import Cause
from turntap.http.headers import Headers, header, without
from turntap.http.server_request import ServerRequest
from turntap.proxy.flow import Flow, Route
from turntap.text import one_line
from turntap.wire.apis import detect_api, path_prefix, read_request
from turntap.wire.types import Api, Request

_NOT_RETRIED = 400
_OF_THE_BODY = ("content-length", "content-type", "content-encoding", "content-md5", "etag")
_MOST_WARNINGS = 32


@dataclass
class Steering:
    """What all the live flows of one proxy share."""

    channel: Channel | None
    options: RewriteOptions
    caps: EpisodeCaps
    memory: PreviousResponseCache = field(default_factory=PreviousResponseCache)
    told: set[str] = field(default_factory=set)  # the losses that the user has been warned of


class LiveFlow(Flow):
    """A request that its channel leaves as it is passes as in any flow, and so does its reply."""

    _request: Request
    _handback: ResponseTranslator | None = None
    _overheard: StreamingReplyParser | None = (
        None  # a Responses reply that passes unchanged may yet be continued
    )
    _remembers = False

    def __init__(self, route: Route, visit: ServerRequest, steering: Steering) -> None:
        self._steering = steering
        super().__init__(route, visit)

    def forward(self, body: bytes) -> None:
        steering, exchange = self._steering, self.exchange
        if self.api is None:
            return super().forward(body)
        exchange.channel = steering.channel and steering.channel.value
        asked = read_request(self.api, body, exchange.request_headers)
        self._request = request = steering.memory.resolved(asked)
        self._remembers = self.api is Api.RESPONSES and not request.previous_response_id
        if reached := steering.caps.reached_by(request):
            return self.refuse(_NOT_RETRIED, *reached)
        if steering.channel in (None, Channel.NATIVE) or self.api not in WRITERS:
            return super().forward(body)
        try:
            # The stack cannot continue a response that it never made.
            sent = rewrite(request, steering.channel, replace(steering.options, to_chat=request is not asked))
        except ChannelError as error:
            return self.refuse(_NOT_RETRIED, Cause.CHANNEL_FAILED, str(error))
        if sent.body is None:
            return super().forward(body)
        return self._send_rewritten(steering.channel, sent, sent.body)

    def _send_rewritten(self, channel: Channel, sent: Rewrite, body: bytes) -> None:
        request, exchange = self._request, self.exchange
        exchange.sent_path = (
            path_prefix(exchange.path, request.api) + sent.path if sent.path else exchange.path
        )
        exchange.sent_body = body
        self._sent_api = detect_api("POST", exchange.sent_path) or request.api
        self._handback = ResponseTranslator(request, channel, self._sent_api, body, exchange.id)
        exchange.notes |= sent.notes
        if request.api is Api.RESPONSES:
            exchange.notes["response_id"] = self._handback.writer.id
        if lost := [*sent.lost, *(key for key in ("logprobs", "top_logprobs") if request.body.get(key))]:
            exchange.notes["lost"] = lost
            self._warn_once(f"The {channel} channel cannot carry: {one_line(', '.join(lost))}.")
        self.send(_headers_for(exchange.request_headers, body, translated=bool(sent.path)), body)

    def _warn_once(self, message: str) -> None:
        told = self._steering.told
        if message not in told and len(told) < _MOST_WARNINGS:
            told.add(message)
            self.route.warn(message)

    def pass_head(self, status: int, reason: str, headers: Headers) -> None:
        if self._handback and status >= 300 and self._sent_api is self.api:
            self._handback, self._remembers = None, False  # the refusal has the client's shape already
        if not (handback := self._handback):
            if self._remembers:
                self._overheard = StreamingReplyParser(Api.RESPONSES, status, headers, early=False)
            return super().pass_head(status, reason, headers)
        self._headers = without(headers, *_OF_THE_BODY)
        opening = handback.begin(status, headers)
        if handback.streaming:
            self.visit.start(status, reason, [*self._headers, ("Content-Type", handback.writer.stream_type)])
            self.visit.write(opening)
        return None

    def pass_body(self, data: bytes) -> None:
        if self._overheard:
            self._overheard.feed(data)
        if not self._handback:
            super().pass_body(data)
        elif written := self._handback.feed(data):
            super().pass_body(written)

    def pass_end(self, data: bytes, *, whole: bool) -> None:
        if not (handback := self._handback) or self.exchange.status is None:
            self._remember_overheard(data)
            return super().pass_end(data, whole=whole)
        written = handback.feed(data) + handback.end(whole=whole)
        if self._remembers and handback.reply:
            self._steering.memory.keep(handback.writer.id, self._request, handback.reply)
        if handback.streaming or handback.cut:
            return super().pass_end(written, whole=not handback.cut)
        return self.visit.answer(
            handback.status, [*self._headers, ("Content-Type", "application/json")], written
        )

    def on_leave(self, *, stopped: bool) -> None:
        super().on_leave(stopped=stopped)
        self._remember_overheard(b"")  # a client may leave at the last event

    def _remember_overheard(self, data: bytes) -> None:
        if self._overheard:
            self._overheard.feed(data)
            reply, _, _ = self._overheard.close()
            if reply.complete and not reply.error:
                self._steering.memory.keep(reply.id, self._request, reply)


def _headers_for(given: Headers, body: bytes, *, translated: bool) -> Headers:
    headers = without(given, *_OF_THE_BODY, "accept-encoding")
    key = header(given, "x-api-key")
    if translated and key and header(given, "authorization") is None:
        headers.append(("Authorization", f"Bearer {key}"))
    framing = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
    return [*headers, ("Accept-Encoding", "identity"), *framing]
