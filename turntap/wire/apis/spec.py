"""What an API's module must define: an `ApiSpec`, and a `ReplyWriter` if turntap can answer in that API."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from turntap.wire.apis.reply_builder import ReplyBuilder
from turntap.wire.apis.translation import Translation
from turntap.wire.json_values import as_count, as_object
from turntap.wire.types import Api, Json, Reply, Request


class TextKind(Enum):
    """The two kinds of text in a reply."""

    REASONING = auto()
    TEXT = auto()


class TextPiece(NamedTuple):
    """A stretch of a reply's reasoning or of its answer."""

    kind: TextKind
    text: str


class ReplyWriter(ABC):
    """Writes one reply. Call either `write_document`, or the methods for a stream in their order here.

    `extras` are top-level fields of the server's own reply, such as timings, for a writer to choose from.
    """

    stream_type: ClassVar[str] = "text/event-stream"
    id_prefix: ClassVar[str] = ""
    call_prefix: ClassVar[str] = "call_"
    takes_broken_arguments: ClassVar[bool] = True  # it can carry arguments that are not a JSON object

    def __init__(self, request: Request, serial: str) -> None:
        self.request = request
        self.id = self.id_prefix + serial
        self.created = int(time.time())

    @abstractmethod
    def write_document(self, reply: Reply, extras: Json) -> Json:
        """Return the reply as one document."""

    @abstractmethod
    def error(self, status: int, message: str) -> Json:
        """Return the server's error, in this API's shape."""

    @abstractmethod
    def start_stream(self) -> bytes:
        """Return the events that open a stream."""

    @abstractmethod
    def stream_text(self, piece: TextPiece) -> bytes:
        """Return the events for a piece of text or reasoning."""

    @abstractmethod
    def keep_alive(self) -> bytes:
        """Return an event that adds nothing to the reply. It is no SSE comment: clients' idle timers ignore those."""

    @abstractmethod
    def finish_stream(self, reply: Reply, extras: Json) -> bytes:
        """Return the events for the calls and the ending. The text and reasoning have all been streamed."""

    @abstractmethod
    def fail_stream(self, message: str) -> bytes:
        """Return the events that end a stream with an error."""


def text_pieces(reasoning: str, text: str) -> list[TextPiece]:
    pieces = (TextPiece(TextKind.REASONING, reasoning), TextPiece(TextKind.TEXT, text))
    return [piece for piece in pieces if piece.text]


def cached_tokens(extras: Json) -> int:
    details = as_object(as_object(extras.get("usage")).get("prompt_tokens_details"))
    return as_count(details.get("cached_tokens")) or 0


@dataclass(frozen=True, slots=True, kw_only=True)
class ApiSpec:
    """One API's route, readers, writers and traits. No field has a default, so mypy finds one that is left out."""

    api: Api
    path: str
    last_event_marks: tuple[bytes, ...]  # one of these occurs in a stream's closing event
    # Fills in the messages, going on from any that the request has. `read_settings` has done the rest.
    read_request: Callable[[Json, Request], None]
    merge_reply: Callable[[Sequence[Json], ReplyBuilder], None]  # given a stream's events, or one document
    error: Callable[[str], Json]  # an error of turntap's own, as this API's clients read one
    writer: type[ReplyWriter] | None  # None: no live channel can answer in this API
    to_chat: Callable[[Request], Translation] | None  # None: its requests are never translated

    # Traits. Outside wire/, test one of these and not the API's name.
    bare_prompt: bool  # it takes one text, and has neither messages nor a `tools` field
    plain_completion: bool  # the server applies no template and no parser, and may echo the prompt
    stores_responses: bool  # a request may continue an earlier reply by its id
    ollama_native: bool  # one of Ollama's own routes, which take `options` and `format`
    has_stream_options: bool  # a stream gives its usage only if `stream_options` asks for it
