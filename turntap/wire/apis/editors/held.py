"""Events that wait on their way to the client, and what an editor has found in each."""

from collections import deque
from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from typing import Any, NamedTuple

from turntap.wire.body_paths import value_at
from turntap.wire.raw_events import parse_payload, replace_payload
from turntap.wire.types import Json, JsonPath


class FieldKind(IntEnum):
    """What a field of an event carries."""

    TEXT = auto()
    REASONING = auto()
    NAME = auto()
    ARGUMENTS = auto()  # as JSON text
    ARGUMENTS_OBJECT = auto()  # as a JSON value


class ReplyField(NamedTuple):
    """A place in an event where the model's output is."""

    kind: FieldKind
    number: int  # of the call, or of the block of text
    path: JsonPath
    value: Any
    whole: bool = False  # it is all of the value, and may repeat what earlier events gave in pieces
    namespace: str = ""  # beside a name


class EventStage(IntEnum):
    """Where in a reply an event stands."""

    BODY = auto()
    OPENS_TEXT = auto()  # starts a block of text
    CLOSING = auto()  # gives the finish reason, so no call can follow it
    LAST = auto()  # ends the reply; a whole document is one such event
    UNEDITABLE = auto()  # an error, a second choice, or a shape that the editor does not know


class EventReading(NamedTuple):
    """What an editor finds in one event."""

    stage: EventStage = EventStage.BODY
    fields: Sequence[ReplyField] = ()
    block: int | None = None  # the number of the block or item that the event is about


class HeldEvent:
    """An event that the client has not got yet."""

    __slots__ = ("_payload", "is_changed", "is_json", "raw", "reading")

    def __init__(self, raw: bytes, reading: EventReading, is_json: bool = True) -> None:
        self.raw, self.reading, self.is_json = raw, reading, is_json
        self.is_changed = False
        self._payload: Json | None = None

    @property
    def payload(self) -> Json:
        """The event's JSON, to read. It is empty for a comment or the like."""
        if self._payload is None:
            self._payload = parse_payload(self.raw) if self.is_json else {}
        return self._payload

    def set(self, path: JsonPath, value: Any) -> None:
        holder = value_at(self.payload, path[:-1])
        if holder.get(path[-1], self) != value:
            holder[path[-1]], self.is_changed = value, True

    def write(self) -> bytes:
        return replace_payload(self.raw, self.payload) if self.is_changed else self.raw


_KINDS = {int(kind): kind for kind in FieldKind}
_STAGES = {int(stage): stage for stage in EventStage}


class HeldEvents:
    """A queue of events. Iterating gives new copies, so editing them changes nothing here.

    They are kept as plain tuples, which the garbage collector leaves alone. Walking the objects of a long
    call would pause every thread for a tenth of a second.
    """

    def __init__(self) -> None:
        self._rows: deque[tuple[Any, ...]] = deque()
        self.size = 0  # in bytes

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[HeldEvent]:
        for raw, is_json, stage, block, *rows in self._rows:
            fields = [ReplyField(_KINDS[kind], *rest) for kind, *rest in rows]
            yield HeldEvent(raw, EventReading(_STAGES[stage], fields, block), is_json)

    def append(self, event: HeldEvent) -> None:
        stage, fields, block = event.reading
        rows = [(int(each.kind), *each[1:]) for each in fields]
        self._rows.append((event.raw, event.is_json, int(stage), block, *rows))
        self.size += len(event.raw)

    def take_first(self) -> bytes:
        raw: bytes = self._rows.popleft()[0]
        self.size -= len(raw)
        return raw
