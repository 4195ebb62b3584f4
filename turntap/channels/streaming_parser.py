"""A stack's reply, read while it is still arriving."""

from contextlib import suppress

from turntap.http.headers import Headers, header
from turntap.wire.apis import chat, ollama, read_reply
from turntap.wire.apis.draft import Draft
from turntap.wire.encoding import MAX_BODY, decompress
from turntap.wire.events import EventDecoder
from turntap.wire.json_values import UnreadableError, as_object, fix_surrogates, make_writable, parse_json
from turntap.wire.types import Api, Json, Reply

_EXTRAS = frozenset(
    {"usage", "timings", "system_fingerprint", "service_tier"}
    | {"total_duration", "load_duration", "prompt_eval_duration", "eval_duration"}
)


class StreamingReplyParser:
    """`feed` gives the words early. The reply that counts is read from all the bytes, as for the verdict."""

    def __init__(self, api: Api, status: int, headers: Headers, *, early: bool) -> None:
        self._api, self._status, self._headers = api, status, headers
        self._merge = chat.merge if api in (Api.CHAT, Api.COMPLETIONS) else ollama.merge
        plain = (header(headers, "content-encoding") or "identity").lower() == "identity"
        self._decoder = EventDecoder() if early and plain else None
        self._body = bytearray()
        self._draft = Draft(Reply())
        self._reasoning, self._text = _Words(self._draft.reasoning), _Words(self._draft.text)
        self.extras: Json = {}

    def feed(self, data: bytes) -> tuple[str, str]:
        """The reasoning and the text that `data` adds."""
        if len(self._body) > MAX_BODY:  # which `close` will tell
            return "", ""
        self._body += data
        if self._decoder:
            events = [event for event in self._decoder.feed(data) if type(event) is dict]
            self._merge(events, self._draft)
            for event in events:
                self._note_extras(event)
        return self._reasoning.fresh(), self._text.fresh()

    def close(self) -> tuple[Reply, str, str]:
        """The reply, and what `feed` has not given of its reasoning and its text."""
        body = bytes(self._body)
        reply = read_reply(self._api, body, self._headers, self._status)
        if not reply.streamed:
            with suppress(UnreadableError):
                self._note_extras(as_object(parse_json(decompress(body, self._headers))))
        return reply, reply.reasoning[self._reasoning.given :], reply.text[self._text.given :]

    def _note_extras(self, document: Json) -> None:
        with suppress(UnreadableError):
            self.extras |= {
                key: make_writable(document[key]) for key in _EXTRAS & document.keys() if document[key]
            }


class _Words:
    """Follows a list that grows. An event may end between the halves of a surrogate pair."""

    def __init__(self, pieces: list[str]) -> None:
        self._pieces = pieces
        self._seen = 0
        self._half = ""
        self.given = 0

    def fresh(self) -> str:
        text = self._half + "".join(self._pieces[self._seen :])
        self._seen = len(self._pieces)
        self._half = text[-1:] if "\ud800" <= text[-1:] <= "\udbff" else ""
        text = fix_surrogates(text.removesuffix(self._half))
        self.given += len(text)
        return text
