"""What an editor must define for its API, and the part of editing that is the same in all of them."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from turntap.wire.apis.editors.held import (
    EventReading,
    EventStage,
    FieldKind,
    HeldEvent,
    HeldEvents,
    ReplyField,
)
from turntap.wire.apis.spec import ReplyWriter
from turntap.wire.json_values import as_count
from turntap.wire.raw_events import EventSplitter, parse_payload
from turntap.wire.types import Finish, Json, JsonPath, Reply, ToolCall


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


class ApiEditor(ABC):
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

    def _renumber(self, before: HeldEvents, after: Iterable[HeldEvent]) -> Iterable[HeldEvent]:
        """Count the edited events anew, in an API that numbers them."""
        return after

    def apply(self, edit: ReplyEdit, held: HeldEvents, writer: ReplyWriter) -> bytes:
        """Return the rest of the reply, edited. `held` does not change, so a failure loses nothing."""
        events: Iterable[HeldEvent] = self._change_fields(edit, held)
        if edit.added_calls:
            emptied = {
                number
                for (kind, number), change in edit.changes.items()
                if kind is FieldKind.TEXT and not change.whole
            }
            calls = Reply(calls=edit.added_calls, finish=Finish.CALLS)
            events = self._add_calls(list(events), emptied, calls, writer)
        return b"".join(event.write() for event in self._renumber(held, events))

    def _change_fields(self, edit: ReplyEdit, held: HeldEvents) -> Iterator[HeldEvent]:
        pieces_left = Counter(each[:2] for event in held for each in event.reading.fields if not each.whole)
        is_dropped = False
        for event in held:
            for each in event.reading.fields:
                if change := edit.changes.get(each[:2]):
                    pieces_left[each[:2]] -= not each.whole
                    is_last = not pieces_left[each[:2]]
                    value = change.whole if each.whole else change.take(each.value, is_last)
                    self._change_field(event, each, value, change.namespace)
            if event.raw.strip():  # a blank line goes with the event before it
                is_dropped = event.is_changed and self._is_empty_delta(event)
            if not is_dropped:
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
