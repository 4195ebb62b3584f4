"""What the writers of each API's replies have in common."""

import time
from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import ClassVar, NamedTuple

import orjson

from turntap.wire.json_values import as_count, as_object
from turntap.wire.types import Json, Reply, Request


class Part(Enum):
    REASONING = auto()
    TEXT = auto()


class Piece(NamedTuple):
    part: Part
    text: str


class ReplyWriter(ABC):
    """One reply: either `whole`, or `start`, any number of `say`, and then `finish` or `fail`.

    `extras` are top-level fields of the server's own reply, such as timings, for a writer to choose from.
    """

    stream_type: ClassVar[str] = "text/event-stream"
    id_prefix: ClassVar[str] = ""
    call_prefix: ClassVar[str] = "call_"
    takes_broken_arguments: ClassVar[bool] = True

    def __init__(self, request: Request, serial: str) -> None:
        self.request = request
        self.id = self.id_prefix + serial
        self.created = int(time.time())

    @abstractmethod
    def whole(self, reply: Reply, extras: Json) -> Json: ...

    @abstractmethod
    def error(self, status: int, message: str) -> Json:
        """The server's error, in this API's shape."""

    @abstractmethod
    def start(self) -> bytes: ...

    @abstractmethod
    def say(self, piece: Piece) -> bytes: ...

    @abstractmethod
    def finish(self, reply: Reply, extras: Json) -> bytes:
        """The reply's text and reasoning have all been said."""

    @abstractmethod
    def fail(self, message: str) -> bytes: ...


def pieces_of(reply: Reply) -> list[Piece]:
    return [
        each for each in (Piece(Part.REASONING, reply.reasoning), Piece(Part.TEXT, reply.text)) if each.text
    ]


def named_event(kind: str, **fields: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), orjson.dumps({"type": kind, **fields}))


def cached_tokens(extras: Json) -> int:
    details = as_object(as_object(extras.get("usage")).get("prompt_tokens_details"))
    return as_count(details.get("cached_tokens")) or 0
