"""The hooks that hold a live harness to an arm's model and streaming mode, whatever it asks for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import orjson

from turntap.channels.draft import RewriteOptions
from turntap.channels.errors import ChannelError
from turntap.channels.history import format_call
from turntap.channels.registry import NativeChannel, get_channel
from turntap.channels.response_translator import StreamingReplyParser
from turntap.channels.rewriting import rewrite_request
from turntap.classify.catalogue import Cause
from turntap.http.access import HttpRefusal
from turntap.http.headers import Headers, without_headers
from turntap.http.server import reason_phrase
from turntap.proxy.hooks import BODY_HEADERS, LiveTurn, ReplyFilter
from turntap.wire.apis import APIS, read_request
from turntap.wire.apis.spec import ReplyWriter, text_pieces
from turntap.wire.types import Api, Json, Reply

_BAD_REQUEST, _BAD_GATEWAY = 400, 502
_JSON = "application/json"


@dataclass(frozen=True)
class ArmHooks:
    """Run `change_request` before the channel's hooks, and `change_reply` after them."""

    model: str | None  # None: as the harness asks
    stream: bool | None
    warn: Callable[[str], None]

    async def change_request(self, turn: LiveTurn) -> HttpRefusal | None:
        """Put the model and the mode into the request. One that has them already passes byte for byte."""
        request, stream = await turn.read_request(), self.stream
        if request.read_error:  # the server's answer to it is what the study should see
            return None
        if stream not in (None, request.stream) and APIS[turn.api].writer is None:
            self.warn(f"--stream cannot change a request to {APIS[turn.api].path}, so it keeps its own mode.")
            stream = None
        if self.model in (None, request.model) and stream in (None, request.stream):
            return None
        options, native = RewriteOptions(self.model, stream), get_channel(NativeChannel.name)
        try:
            body = (await turn.run(partial(rewrite_request, request, native, options))).body
        except ChannelError as error:
            return HttpRefusal(_BAD_REQUEST, Cause.CHANNEL_FAILED, str(error))
        if body is not None:
            turn.substitute(await turn.run(partial(read_request, turn.api, body)), body)
            if self.model not in (None, request.model):
                turn.exchange.notes["model"] = turn.model
        return None

    async def change_reply(self, turn: LiveTurn) -> ReplyFilter | None:
        """Give the harness its reply in the mode that it asked for."""
        writer_class = APIS[turn.api].writer
        if self.stream is None or writer_class is None:
            return None
        own = await turn.run(partial(read_request, turn.api, turn.client_body, turn.exchange.request_headers))
        if own.read_error or own.stream == self.stream:
            return None
        return _ModeFilter(turn.api, writer_class(own, turn.exchange.id))


class _ModeFilter(ReplyFilter):
    """Turns a stream into one document, or the reverse. Unlike a channel, it leaves a call in text as text."""

    def __init__(self, api: Api, writer: ReplyWriter) -> None:
        self._api, self._writer = api, writer
        self._parser: StreamingReplyParser | None = None  # None: an error, which has one form in both modes

    def start(self, status: int, reason: str, headers: Headers) -> None:
        if 200 <= status < 300:
            self._status, self._headers = status, without_headers(headers, *BODY_HEADERS)
            self._parser = StreamingReplyParser(self._api, status, headers, early=True)
        else:
            super().start(status, reason, headers)

    def write(self, data: bytes) -> None:
        if self._parser:
            self._parser.feed(data)
        else:
            super().write(data)

    def finish(self, data: bytes, *, whole: bool) -> None:
        if self._parser is None:
            super().finish(data, whole=whole)
            return
        self._parser.feed(data)
        reply = self._parser.finish()
        if error := reply.error or (reply.read_error if whole else None):
            self._answer(_BAD_GATEWAY, _JSON, orjson.dumps(self._writer.error(_BAD_GATEWAY, error)))
        elif not reply.complete:
            super().finish(b"", whole=False)
        else:
            self._answer(self._status, *self._write_reply(reply, self._parser.extras))

    def _write_reply(self, reply: Reply, extras: Json) -> tuple[str, bytes]:
        """Return the reply's content type and its body."""
        writer = self._writer
        writer.id = reply.id or writer.id  # a later request may name it
        if writer.takes_broken_arguments:  # a writer then copies their text, and does not write it anew
            calls = [replace(call, arguments=None) if call.raw else call for call in reply.calls]
            reply = replace(reply, calls=calls)
        else:
            broken = "".join(format_call(call) for call in reply.calls if call.arguments is None)
            calls = [call for call in reply.calls if call.arguments is not None]
            reply = replace(reply, text=reply.text + broken, calls=calls)
        if not writer.request.stream:
            return _JSON, orjson.dumps(writer.write_document(reply, extras))
        events = [writer.start_stream(), *map(writer.stream_text, text_pieces(reply.reasoning, reply.text))]
        return writer.stream_type, b"".join([*events, writer.finish_stream(reply, extras)])

    def _answer(self, status: int, content_type: str, body: bytes) -> None:
        framing = [("Content-Type", content_type), ("Content-Length", str(len(body)))]
        super().start(status, reason_phrase(status), self._headers + framing)
        super().finish(body, whole=True)
