"""The base class for writing a `Reply` in an API's own form, whole or as a stream."""

import time
from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from turntap.wire.json_values import as_count, as_object
from turntap.wire.types import Json, Reply, Request


class TextKind(Enum):
    """The two kinds of text in a reply."""

    REASONING = auto()
    TEXT = auto()


class TextPiece(NamedTuple):
    """A stretch of a reply's reasoning or of its answer."""

    kind: TextKind
    text: str


class ReplyWriter(ABC):
    """Writes one reply. Call either `whole`, or `start`, `say` any number of times, and `finish` or `fail`.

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
    def finish_stream(self, reply: Reply, extras: Json) -> bytes:
        """Return the events for the calls and the ending. The text and reasoning have all been streamed."""

    @abstractmethod
    def fail_stream(self, message: str) -> bytes:
        """Return the events that end a stream with an error."""


def text_pieces(reply: Reply) -> list[TextPiece]:
    pieces = (TextPiece(TextKind.REASONING, reply.reasoning), TextPiece(TextKind.TEXT, reply.text))
    return [piece for piece in pieces if piece.text]


def cached_tokens(extras: Json) -> int:
    details = as_object(as_object(extras.get("usage")).get("prompt_tokens_details"))
    return as_count(details.get("cached_tokens")) or 0
