"""What an editor must define for its API, and the part of editing that is the same in all of them."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from turntap.wire.apis.spec import ReplyWriter
from turntap.wire.body_paths import value_at
from turntap.wire.json_values import as_count
from turntap.wire.raw_events import EventSplitter, parse_payload, replace_payload
from turntap.wire.types import Finish, Json, JsonPath, Reply, ToolCall


class FieldKind(Enum):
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


class EventStage(Enum):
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

    def forget_payload(self) -> None:
        self._payload = None


@dataclass(slots=True)
class FieldChange:
    """A new value for a call's name or arguments, or for a block's text."""

    whole: str
    unsent: str  # its end, which the held events must carry
    namespace: str = ""  # for a name
    position: int = 0  # how much of `unsent` has been placed

    def take(self, old: str, is_last: bool) -> str:
        """Return what a piece becomes. Pieces stay up to the first that differs, which takes all the rest."""
        stays = self.unsent.startswith(old, self.position) and not is_last
        piece = old if stays else self.unsent[self.position :]
        self.position += len(piece)
        return piece


@dataclass(slots=True)
class ReplyEdit:
    """All that is to change in a reply."""

    changes: dict[tuple[FieldKind, int], FieldChange] = field(default_factory=dict)  # by a field's number
    added_calls: Sequence[ToolCall] = ()


class ReplyEditor(ABC):
    """Finds the model's output in the events of one reply, and edits those events that are still held."""

    @abstractmethod
    def read(self, event: Json) -> EventReading:
        """Read the next event of a stream, or a whole document."""

    @abstractmethod
    def keep_alive(self, first_held: HeldEvent, writer: ReplyWriter) -> bytes:
        """Return an event that adds nothing, and is valid just before this one."""

    @abstractmethod
    def _is_empty_delta(self, event: HeldEvent) -> bool:
        """Return whether an event says nothing, now that its piece has been taken out."""

    @abstractmethod
    def _add_calls(
        self, events: list[HeldEvent], emptied: set[int], calls: Reply, writer: ReplyWriter
    ) -> list[HeldEvent]:
        """Add the calls, set the finish reason, and take out the blocks of text that were emptied."""

    def _set_name(self, event: HeldEvent, path: JsonPath, name: str, namespace: str) -> None:
        event.set(path, name)

    def _renumber(self, before: Sequence[HeldEvent], after: Sequence[HeldEvent]) -> None:  # noqa: B027
        """Count the edited events anew, in an API that numbers them."""

    def apply(self, edit: ReplyEdit, held: Sequence[HeldEvent], writer: ReplyWriter) -> bytes:
        """Return the rest of the reply, edited. No event's `raw` changes, so a failure loses nothing."""
        events = list(self._change_fields(edit, held))
        if edit.added_calls:
            emptied = {
                number
                for (kind, number), change in edit.changes.items()
                if kind is FieldKind.TEXT and not change.whole
            }
            calls = Reply(calls=edit.added_calls, finish=Finish.CALLS)
            events = self._add_calls(events, emptied, calls, writer)
        self._renumber(held, events)
        return b"".join(event.write() for event in events)

    def _change_fields(self, edit: ReplyEdit, held: Sequence[HeldEvent]) -> Iterator[HeldEvent]:
        last_pieces = {each[:2]: each for event in held for each in event.reading.fields if not each.whole}
        is_dropped = False
        for event in held:
            for each in event.reading.fields:
                if change := edit.changes.get(each[:2]):
                    is_last = each is last_pieces.get(each[:2])
                    value = change.whole if each.whole else change.take(each.value, is_last)
                    self._change_field(event, each, value, change.namespace)
            if event.raw.strip():  # a blank line goes with the event before it
                is_dropped = event.is_changed and self._is_empty_delta(event)
            if is_dropped:
                event.forget_payload()
            else:
                yield event

    def _change_field(self, event: HeldEvent, place: ReplyField, value: str, namespace: str) -> None:
        if place.kind is FieldKind.NAME:
            self._set_name(event, place.path, value, namespace)
        elif place.kind is FieldKind.ARGUMENTS_OBJECT:
            event.set(place.path, parse_payload(value.encode()))
        elif value != place.value:
            event.set(place.path, value)


def split_written(written: bytes) -> list[HeldEvent]:
    """Return the events that a `ReplyWriter` wrote."""
    return [HeldEvent(raw, EventReading()) for raw, _ in EventSplitter().feed(written)]


def find_closing(events: Sequence[HeldEvent]) -> int:
    """Return the position of the first event that no call may follow."""
    stages = (EventStage.CLOSING, EventStage.LAST)
    return next(index for index, event in enumerate(events) if event.reading.stage in stages)


def drop_blocks(events: Sequence[HeldEvent], blocks: set[int], index_key: str) -> list[HeldEvent]:
    """Return the events of all other blocks, with their indexes moved up to close the gaps."""
    kept, in_order = [event for event in events if event.reading.block not in blocks], sorted(blocks)
    for event in kept:
        shift = bisect_left(in_order, event.reading.block or 0)
        if shift and (index := as_count(event.payload.get(index_key))):
            event.set((index_key,), index - shift)
    return kept
