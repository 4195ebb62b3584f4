"""Translates a stack's reply on some channel into the reply that the client's own request called for."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import orjson

from turntap.channels.allowed_calls import find_allowed_calls
from turntap.channels.base import Channel
from turntap.channels.history import format_call
from turntap.channels.stream_filter import ToolCallStreamFilter
from turntap.channels.streaming_parser import StreamingReplyParser
from turntap.classify.turn.validation import schemas_by_name
from turntap.http.headers import Headers
from turntap.wire.apis import APIS
from turntap.wire.apis.reply_writer import TextKind, TextPiece
from turntap.wire.dialects import markers
from turntap.wire.types import Api, Finish, Reply, Request, ToolCall

_ENDS_IN_THINK_TAG = re.compile(rf"(?:{markers.THINK_OPEN})\s*+\Z")
_BAD_GATEWAY = 502


class ResponseTranslator:
    """Translates one reply. Call `begin`, `feed` and `end` as it arrives: each returns bytes for the client.

    If `streaming` is set after `begin`, those bytes can go out as they are returned. Otherwise the reply comes
    whole from `end`, which also settles `status`.
    """

    def __init__(self, request: Request, channel: Channel, sent_api: Api, sent: bytes, serial: str) -> None:
        """Prepare to answer `request`, which the stack got as `sent`. `serial` is unique, and goes into every id."""

        self._request, self._sent_api, self._serial = request, sent_api, serial
        self._allowed = find_allowed_calls(request, request.tools, channel.forces_call, channel.uses_envelope)
        self._schemas = schemas_by_name(request.tools)
        self._starts_thinking = channel.needs_template and _prompt_opens_thinking(sent)
        self._filter = self._new_filter()
        self._emitted: list[TextPiece] = []
        self._call_numbers = count()
        writer_class = APIS[request.api].writer
        assert writer_class, "No channel rewrites a bare prompt."
        self.writer = writer_class(request, serial)
        self.reply: Reply | None = None  # as the client got it, once it is whole
        self.should_abort = False  # the client's connection is to be cut, as ours was

    def begin(self, status: int, headers: Headers) -> bytes:
        self.status = status
        self.streaming = self._request.stream and 200 <= status < 300
        self._parser = StreamingReplyParser(self._sent_api, status, headers, early=self.streaming)
        return self.writer.start_stream() if self.streaming else b""

    def feed(self, data: bytes) -> bytes:
        delta = self._parser.feed(data)
        return self._emit(self._filter_text(delta.reasoning, delta.text))

    def end(self, *, whole: bool) -> bytes:
        """Finish the reply. `whole` says that the stack's connection did not break."""
        final = self._parser.close()
        reply, pieces = final.reply, self._filter_text(final.new_reasoning, final.new_text)
        error = reply.error or (reply.read_error if whole else None)
        if reply.finish is Finish.ABORTED:
            error = error or "The server gave up on this request."
        if error or not reply.complete or not 200 <= self.status < 300:
            self.should_abort = not error or not (whole or self.streaming)
            held, _ = self._filter.close("", read_calls=False)
            written = self._emit(pieces + held)
            return written if self.should_abort else written + self._write_error(error or "")
        held, calls = self._close_filter(self._filter, reply)
        written = self._emit(pieces + held)
        others = list(map(self._translate_other_choice, reply.other_choices))
        self.reply = replace(_assemble_reply(reply, self._emitted, calls), other_choices=others)
        if self.streaming:
            return written + self.writer.finish_stream(self.reply, self._parser.extras)
        return orjson.dumps(self.writer.write_document(self.reply, self._parser.extras))

    def _new_filter(self) -> ToolCallStreamFilter:
        enveloped, json_answer = self._allowed.enveloped, self._request.constrained
        return ToolCallStreamFilter(self._schemas, enveloped, json_answer, self._starts_thinking)

    def _filter_text(self, reasoning: str, text: str) -> list[TextPiece]:
        pieces = [TextPiece(TextKind.REASONING, reasoning)] if reasoning else []
        return pieces + self._filter.feed(text) if text else pieces

    def _emit(self, pieces: list[TextPiece]) -> bytes:
        self._emitted += pieces
        return b"".join(map(self.writer.stream_text, pieces)) if self.streaming else b""

    def _write_error(self, message: str) -> bytes:
        if self.streaming:
            return self.writer.fail_stream(message)
        if 200 <= self.status < 300:
            self.status = _BAD_GATEWAY
        return orjson.dumps(self.writer.error(self.status, message))

    def _close_filter(
        self, stream: ToolCallStreamFilter, reply: Reply
    ) -> tuple[list[TextPiece], list[ToolCall]]:
        """Return the held text and the calls. A call that is forbidden, or that the API cannot carry, becomes text."""
        may_call, ended = bool(self._allowed.tools), reply.finish is Finish.STOP
        read_calls = may_call and not reply.calls
        pieces, text_calls = stream.close(reply.reasoning, read_calls=read_calls, ended=ended)
        calls = []
        for call in (reply.calls or text_calls)[: 1 if self._allowed.single else None]:
            if may_call and (call.arguments is not None or self.writer.takes_broken_arguments):
                new_id = f"{self.writer.call_prefix}{self._serial}{next(self._call_numbers):02}"
                calls.append(replace(call, id=call.id if reply.calls and call.id else new_id))
            else:
                pieces.append(TextPiece(TextKind.TEXT, format_call(call)))
        return pieces, calls

    def _translate_other_choice(self, choice: Reply) -> Reply:
        stream = self._new_filter()
        pieces = [TextPiece(TextKind.REASONING, choice.reasoning), *stream.feed(choice.text)]
        held, calls = self._close_filter(stream, choice)
        return _assemble_reply(choice, pieces + held, calls)


def _assemble_reply(reply: Reply, pieces: list[TextPiece], calls: Sequence[ToolCall]) -> Reply:
    reasoning, text = ("".join(piece.text for piece in pieces if piece.kind is part) for part in TextKind)
    finish = reply.finish
    if finish not in (Finish.LENGTH, Finish.FILTERED):
        finish = Finish.CALLS if calls else Finish.STOP
    return replace(reply, text=text, reasoning=reasoning, calls=calls, finish=finish)


def _prompt_opens_thinking(sent: bytes) -> bool:
    return _ENDS_IN_THINK_TAG.search(orjson.loads(sent).get("prompt", "")[-80:]) is not None
