"""From a stack's reply on some channel to the reply that the client's own request called for."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import orjson

from turntap.channels.allowed_calls import find_allowed_calls
from turntap.channels.base import Channel
from turntap.channels.history import written_call
from turntap.channels.stream_filter import ToolCallStreamFilter
from turntap.channels.streaming_parser import StreamingReplyParser
from turntap.classify.turn.validation import schemas_of
from turntap.http.headers import Headers
from turntap.wire.dialects import markers
from turntap.wire.types import Api, Finish, Reply, Request, ToolCall
from turntap.wire.writers.chat import ChatWriter
from turntap.wire.writers.messages import MessagesWriter
from turntap.wire.writers.ollama import OllamaWriter
from turntap.wire.writers.reply import Part, Piece, ReplyWriter
from turntap.wire.writers.responses import ResponsesWriter

WRITERS: dict[Api, type[ReplyWriter]] = {
    Api.CHAT: ChatWriter,
    Api.RESPONSES: ResponsesWriter,
    Api.MESSAGES: MessagesWriter,
    Api.OLLAMA_CHAT: OllamaWriter,
}
_LEFT_OPEN = re.compile(rf"(?:{markers.THINK_OPEN})\s*+\Z")
_BAD_GATEWAY = 502


class ResponseTranslator:
    """Call `begin`, `feed` and `end` as the stack's reply arrives.

    After `begin`, a `streaming` reply's bytes can go to the client as they are returned. Any other comes whole
    from `end`, which also settles `status`.
    """

    def __init__(self, request: Request, channel: Channel, sent_api: Api, sent: bytes, serial: str) -> None:
        """`serial` is unique, and goes into every id."""
        from turntap.channels.registry import get_channel  # SHIM

        channel = get_channel(channel) if isinstance(channel, str) else channel  # type: ignore  # SHIM
        self._request, self._sent_api, self._serial = request, sent_api, serial
        self._offer = find_allowed_calls(
            request, request.tools, forced=channel.forces_call, enveloped=channel.uses_envelope
        )
        self._schemas = schemas_of(request.tools)
        self._thinking = channel.needs_template and _prompt_opens_thinking(sent)
        self._sieve = self._new_sieve()
        self._said: list[Piece] = []
        self._call_numbers = count()
        self.writer = WRITERS[request.api](request, serial)
        self.reply: Reply | None = None  # as the client got it, once it is whole
        self.cut = False  # the client's connection is to be cut, as ours was

    def begin(self, status: int, headers: Headers) -> bytes:
        self.status = status
        self.streaming = self._request.stream and 200 <= status < 300
        self._arrival = StreamingReplyParser(self._sent_api, status, headers, early=self.streaming)
        return self.writer.start() if self.streaming else b""

    def feed(self, data: bytes) -> bytes:
        return self._say(self._sift(*self._arrival.feed(data)))

    def end(self, *, whole: bool) -> bytes:
        """`whole`: the connection did not break."""
        reply, reasoning, text = self._arrival.close()
        pieces = self._sift(reasoning, text)
        fault = reply.error or (reply.unread if whole else None)
        if reply.finish is Finish.ABORTED:
            fault = fault or "The server gave up on this request."
        if fault or not reply.complete or not 200 <= self.status < 300:
            self.cut = not fault or not (whole or self.streaming)
            said = self._say(pieces + self._sieve.close("", read_calls=False)[0])
            return said if self.cut else said + self._failure(fault or "")
        rest, calls = self._settle(self._sieve, reply)
        said = self._say(pieces + rest)
        others = list(map(self._other_choice, reply.other_choices))
        self.reply = replace(_assembled(reply, self._said, calls), other_choices=others)
        if self.streaming:
            return said + self.writer.finish(self.reply, self._arrival.extras)
        return orjson.dumps(self.writer.whole(self.reply, self._arrival.extras))

    def _new_sieve(self) -> ToolCallStreamFilter:
        return ToolCallStreamFilter(
            self._schemas,
            enveloped=self._offer.enveloped,
            json_answer=self._request.constrained,
            thinking=self._thinking,
        )

    def _sift(self, reasoning: str, text: str) -> list[Piece]:
        return [Piece(Part.REASONING, reasoning)] * bool(reasoning) + (self._sieve.feed(text) if text else [])

    def _say(self, pieces: list[Piece]) -> bytes:
        self._said += pieces
        return b"".join(map(self.writer.say, pieces)) if self.streaming else b""

    def _failure(self, message: str) -> bytes:
        if self.streaming:
            return self.writer.fail(message)
        if 200 <= self.status < 300:
            self.status = _BAD_GATEWAY
        return orjson.dumps(self.writer.error(self.status, message))

    def _settle(self, sieve: ToolCallStreamFilter, reply: Reply) -> tuple[list[Piece], list[ToolCall]]:
        """The last words and the calls. One that the request forbids or the API cannot carry becomes words."""
        offer = self._offer
        pieces, read = sieve.close(
            reply.reasoning,
            read_calls=bool(offer.tools) and not reply.calls,
            ended=reply.finish is Finish.STOP,
        )
        calls = []
        for call in (reply.calls or read)[: 1 if offer.single else None]:
            if offer.tools and (call.arguments is not None or self.writer.takes_broken_arguments):
                made = f"{self.writer.call_prefix}{self._serial}{next(self._call_numbers):02}"
                calls.append(replace(call, id=call.id if reply.calls and call.id else made))
            else:
                pieces.append(Piece(Part.TEXT, written_call(call)))
        return pieces, calls

    def _other_choice(self, choice: Reply) -> Reply:
        sieve = self._new_sieve()
        pieces = [Piece(Part.REASONING, choice.reasoning), *sieve.feed(choice.text)]
        rest, calls = self._settle(sieve, choice)
        return _assembled(choice, pieces + rest, calls)


def _assembled(reply: Reply, pieces: list[Piece], calls: Sequence[ToolCall]) -> Reply:
    reasoning, text = ("".join(piece.text for piece in pieces if piece.part is part) for part in Part)
    stopped_short = reply.finish in (Finish.LENGTH, Finish.FILTERED)
    finish = reply.finish if stopped_short else Finish.CALLS if calls else Finish.STOP
    return replace(reply, text=text, reasoning=reasoning, calls=calls, finish=finish)


def _prompt_opens_thinking(sent: bytes) -> bool:
    return _LEFT_OPEN.search(orjson.loads(sent).get("prompt", "")[-80:]) is not None
