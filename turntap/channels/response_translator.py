"""Parse a stack's reply as it arrives, and translate it into the reply that the client's request called for."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count

import orjson

from turntap.channels.allowed_calls import find_allowed_calls
from turntap.channels.draft import RewriteOptions
from turntap.channels.history import format_call
from turntap.channels.registry import Channel
from turntap.channels.stream_filter import ToolCallStreamFilter
from turntap.classify.live_repairs import LiveRepair
from turntap.classify.turn.answer import has_ended, possible_stops
from turntap.classify.turn.corrections import correct_calls
from turntap.classify.turn.validation import schemas_by_name
from turntap.http.headers import Headers, header
from turntap.wire.apis import APIS, chat, ollama, read_reply
from turntap.wire.apis.reply_builder import ReplyBuilder
from turntap.wire.apis.spec import TextKind, TextPiece, text_pieces
from turntap.wire.dialects import markers
from turntap.wire.encoding import MAX_BODY, decompress
from turntap.wire.events import EventDecoder
from turntap.wire.json_values import UnreadableError, as_object, fix_surrogates, make_writable, parse_json
from turntap.wire.tools import with_aliases
from turntap.wire.types import Api, Finish, Json, Reply, Request, ToolCall

_ENDS_IN_THINK_TAG = re.compile(rf"(?:{markers.THINK_OPEN})\s*+\Z")
_BAD_GATEWAY = 502
_EXTRA_FIELDS = frozenset({"usage", *chat.KEPT_EXTRAS, *ollama.DURATIONS})  # passed on as they are


class ResponseTranslator:
    """Translates one reply. Call `begin`, `feed` and `end` as it arrives: each returns bytes for the client.

    If `streaming` is set after `begin`, those bytes can go out as they are returned. Otherwise the reply comes
    whole from `end`, which also settles `status`.
    """

    def __init__(
        self,
        request: Request,
        channel: Channel,
        sent_api: Api,
        sent: bytes,
        serial: str,
        *,
        options: RewriteOptions | None = None,
        correct: bool = False,
    ) -> None:
        """Prepare to answer `request`, which the stack got as `sent`. `serial` is unique, and goes into every id.

        With `correct`, a call's name and arguments are corrected where they have just one reading, and text
        that names no offered tool stays text.
        """
        self._request, self._channel, self._sent_api, self._serial = request, channel, sent_api, serial
        self._accept_quoted, self._correct = bool(options and options.accept_quoted), correct
        self._allowed = find_allowed_calls(request, request.tools, channel.forces_call, channel.uses_envelope)
        self._schemas = schemas_by_name(with_aliases(request.tools))
        prompt = orjson.loads(sent).get("prompt", "") if channel.needs_template else ""
        self._starts_thinking = bool(_ENDS_IN_THINK_TAG.search(prompt[-80:]))
        self._filter = self._new_filter()
        self._emitted: list[TextPiece] = []
        self._call_numbers = count()
        self._has_ended = False
        writer_class = APIS[request.api].writer
        assert writer_class, "No channel rewrites a bare prompt."
        self.writer = writer_class(request, serial)
        self.reply: Reply | None = None  # as the client got it, once it is whole
        self.should_abort = False  # the client's connection is to be cut, as ours was
        self.streaming = False
        self.has_output = False  # the stack has sent text, reasoning or a call, and not only opening events
        self.live_repairs: list[LiveRepair] = []  # what was done to the calls, once the reply is whole

    def begin(self, status: int, headers: Headers) -> bytes:
        self.status = status
        self.streaming = self._request.stream and 200 <= status < 300
        self._parser = StreamingReplyParser(self._sent_api, status, headers, early=self.streaming)
        return self.writer.start_stream() if self.streaming else b""

    def feed(self, data: bytes) -> bytes:
        pieces = self._parser.feed(data)
        written = self._emit(self._filter_text(pieces))
        self.has_output = self.has_output or bool(pieces) or self._parser.has_calls
        return written

    def keep_alive(self) -> bytes:
        """Return an event that tells a waiting client that its stream is alive. There is none outside a stream."""
        return self.writer.keep_alive() if self.streaming and not self._has_ended else b""

    def end(self, *, whole: bool) -> bytes:
        """Finish the reply. `whole` says that the stack's connection did not break."""
        reply = self._parser.finish()
        self._has_ended = True
        self.has_output = self.has_output or bool(reply.text or reply.reasoning or reply.calls)
        pieces = self._filter_text(self._parser.remaining_pieces(reply))
        error = reply.error or (reply.read_error if whole else None)
        if reply.finish is Finish.ABORTED:
            error = error or "The server gave up on this request."
        if error or not reply.complete or not 200 <= self.status < 300:
            self.should_abort = not error or not (whole or self.streaming)
            written = self._emit(pieces + self._filter.close("", read_calls=False))
            return written if self.should_abort else written + self._write_error(error or "")
        held, calls = self._flush(self._filter, reply)
        written = self._emit(pieces + held)
        others = list(map(self._translate_other_choice, reply.other_choices))
        self.reply = replace(_assemble_reply(reply, self._emitted, calls), other_choices=others)
        if self.streaming:
            return written + self.writer.finish_stream(self.reply, self._parser.extras)
        return orjson.dumps(self.writer.write_document(self.reply, self._parser.extras))

    def _new_filter(self) -> ToolCallStreamFilter:
        enveloped, json_answer = self._allowed.enveloped, self._request.constrained
        return ToolCallStreamFilter(
            self._schemas,
            enveloped,
            json_answer,
            self._starts_thinking,
            accept_quoted=self._accept_quoted,
            offered=self._request.tools if self._correct else None,
        )

    def _filter_text(self, pieces: list[TextPiece]) -> list[TextPiece]:
        released = []
        for piece in pieces:
            released += self._filter.feed(piece.text) if piece.kind is TextKind.TEXT else [piece]
        return released

    def _emit(self, pieces: list[TextPiece]) -> bytes:
        self._emitted += pieces
        return b"".join(map(self.writer.stream_text, pieces)) if self.streaming else b""

    def _write_error(self, message: str) -> bytes:
        if self.streaming:
            return self.writer.fail_stream(message)
        if 200 <= self.status < 300:
            self.status = _BAD_GATEWAY
        return orjson.dumps(self.writer.error(self.status, message))

    def _flush(self, stream: ToolCallStreamFilter, reply: Reply) -> tuple[list[TextPiece], list[ToolCall]]:
        """Return the held text and the calls. A call that is forbidden, or that the API cannot carry, becomes text."""
        may_call, ended = bool(self._allowed.tools), has_ended(self._request, reply)
        read_calls, stop = may_call and not reply.calls, possible_stops(self._request, reply)
        pieces = stream.close(reply.reasoning, read_calls=read_calls, ended=ended, stop=stop)
        found = (reply.calls or stream.calls)[: 1 if self._allowed.single else None]
        repairs = []
        if stream.calls and stream.calls_in_reasoning:
            repairs.append(LiveRepair.CALL_FROM_REASONING)
        elif stream.calls and self._channel.returns_native_calls:
            repairs.append(LiveRepair.CALL_FROM_TEXT)
        if self._correct and may_call:
            found, corrections = correct_calls(found, self._request.tools)
            repairs += corrections
        self.live_repairs += [repair for repair in repairs if repair not in self.live_repairs]
        calls = []
        for call in found:
            if may_call and (call.arguments is not None or self.writer.takes_broken_arguments):
                new_id = f"{self.writer.call_prefix}{self._serial}{next(self._call_numbers):02}"
                calls.append(replace(call, id=call.id if reply.calls and call.id else new_id))
            else:
                pieces.append(TextPiece(TextKind.TEXT, format_call(call)))
        return pieces, calls

    def _translate_other_choice(self, choice: Reply) -> Reply:
        stream = self._new_filter()
        pieces = [TextPiece(TextKind.REASONING, choice.reasoning), *stream.feed(choice.text)]
        held, calls = self._flush(stream, choice)
        return _assemble_reply(choice, pieces + held, calls)


def _assemble_reply(reply: Reply, pieces: list[TextPiece], calls: Sequence[ToolCall]) -> Reply:
    reasoning, text = ("".join(piece.text for piece in pieces if piece.kind is part) for part in TextKind)
    finish = reply.finish
    if finish not in (Finish.LENGTH, Finish.FILTERED):
        finish = Finish.CALLS if calls else Finish.STOP
    return replace(reply, text=text, reasoning=reasoning, calls=calls, finish=finish)


class StreamingReplyParser:
    """Gives a reply's text as it comes, if `early`. The final reply is read from all the bytes, as for the verdict."""

    def __init__(self, api: Api, status: int, headers: Headers, *, early: bool) -> None:
        self._api, self._status, self._headers = api, status, headers
        uncompressed = (header(headers, "content-encoding") or "identity").lower() == "identity"
        self._decoder = EventDecoder() if early and uncompressed else None
        self._body = bytearray()
        self._builder = ReplyBuilder(Reply())
        self._reasoning, self._text = _TextTail(self._builder.reasoning), _TextTail(self._builder.text)
        self.extras: Json = {}

    def feed(self, data: bytes) -> list[TextPiece]:
        """Return the reasoning and the text that these bytes add."""
        if len(self._body) > MAX_BODY:  # `finish` will report it
            return []
        self._body += data
        if self._decoder:
            events = [event for event in self._decoder.feed(data) if type(event) is dict]
            APIS[self._api].merge_reply(events, self._builder)
            for event in events:
                self._collect_extras(event)
        return text_pieces(self._reasoning.read_new(), self._text.read_new())

    @property
    def has_calls(self) -> bool:
        """Whether the server has begun a native call."""
        return bool(self._builder.calls)

    def finish(self) -> Reply:
        body = bytes(self._body)
        reply = read_reply(self._api, body, self._headers, self._status)
        if not reply.streamed:
            with suppress(UnreadableError):
                self._collect_extras(as_object(parse_json(decompress(body, self._headers))))
        return reply

    def remaining_pieces(self, reply: Reply) -> list[TextPiece]:
        """Return what `feed` has not given of the finished reply."""
        return text_pieces(reply.reasoning[self._reasoning.length :], reply.text[self._text.length :])

    def _collect_extras(self, event: Json) -> None:
        with suppress(UnreadableError):
            present = _EXTRA_FIELDS & event.keys()
            self.extras |= {key: make_writable(event[key]) for key in present if event[key]}


class _TextTail:
    """Reads what is appended to a list of strings. An event may end between the halves of a surrogate pair."""

    def __init__(self, pieces: list[str]) -> None:
        self._pieces, self._pieces_read, self._half_pair = pieces, 0, ""
        self.length = 0  # of all that has been read

    def read_new(self) -> str:
        text = self._half_pair + "".join(self._pieces[self._pieces_read :])
        self._pieces_read = len(self._pieces)
        self._half_pair = text[-1:] if "\ud800" <= text[-1:] <= "\udbff" else ""
        text = fix_surrogates(text.removesuffix(self._half_pair))
        self.length += len(text)
        return text
