"""Parses a stack's reply while it is still arriving."""

from contextlib import suppress
from typing import NamedTuple

from turntap.http.headers import Headers, header
from turntap.wire.apis import APIS, read_reply
from turntap.wire.apis.reply_builder import ReplyBuilder
from turntap.wire.encoding import MAX_BODY, decompress
from turntap.wire.events import EventDecoder
from turntap.wire.json_values import UnreadableError, as_object, fix_surrogates, make_writable, parse_json
from turntap.wire.types import Api, Json, Reply

_EXTRA_FIELDS = frozenset(  # passed on to the client as they are
    {"usage", "timings", "system_fingerprint", "service_tier"}
    | {"total_duration", "load_duration", "prompt_eval_duration", "eval_duration"}
)


class ReplyDelta(NamedTuple):
    """What some bytes add to a reply."""

    reasoning: str = ""
    text: str = ""


class FinalReply(NamedTuple):
    """The whole reply, and what no delta has yet given of it."""

    reply: Reply
    new_reasoning: str
    new_text: str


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

    def feed(self, data: bytes) -> ReplyDelta:
        if len(self._body) > MAX_BODY:  # `close` will report it
            return ReplyDelta()
        self._body += data
        if self._decoder:
            events = [event for event in self._decoder.feed(data) if type(event) is dict]
            APIS[self._api].merge_reply(events, self._builder)
            for event in events:
                self._collect_extras(event)
        return ReplyDelta(self._reasoning.read_new(), self._text.read_new())

    def close(self) -> FinalReply:
        body = bytes(self._body)
        reply = read_reply(self._api, body, self._headers, self._status)
        if not reply.streamed:
            with suppress(UnreadableError):
                self._collect_extras(as_object(parse_json(decompress(body, self._headers))))
        new_reasoning = reply.reasoning[self._reasoning.length_read :]
        return FinalReply(reply, new_reasoning, reply.text[self._text.length_read :])

    def _collect_extras(self, event: Json) -> None:
        with suppress(UnreadableError):
            present = _EXTRA_FIELDS & event.keys()
            self.extras |= {key: make_writable(event[key]) for key in present if event[key]}


class _TextTail:
    """Reads what is appended to a list of strings. An event may end between the halves of a surrogate pair."""

    def __init__(self, pieces: list[str]) -> None:
        self._pieces, self._pieces_read, self.length_read = pieces, 0, 0
        self._half_pair = ""

    def read_new(self) -> str:
        text = self._half_pair + "".join(self._pieces[self._pieces_read :])
        self._pieces_read = len(self._pieces)
        self._half_pair = text[-1:] if "\ud800" <= text[-1:] <= "\udbff" else ""
        text = fix_surrogates(text.removesuffix(self._half_pair))
        self.length_read += len(text)
        return text
