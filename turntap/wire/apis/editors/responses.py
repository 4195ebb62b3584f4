"""Edits a reply in OpenAI's Responses, whole or streamed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from turntap.wire.apis.editors.base import ApiEditor, drop_blocks, find_closing, split_written
from turntap.wire.apis.editors.held import (
    EventReading,
    EventStage,
    FieldKind,
    HeldEvent,
    HeldEvents,
    ReplyField,
)
from turntap.wire.apis.reply_builder import is_error
from turntap.wire.apis.spec import ReplyWriter
from turntap.wire.body_paths import value_at
from turntap.wire.events import named_event
from turntap.wire.json_values import as_count, as_object, as_objects, as_text
from turntap.wire.types import Json, JsonPath, Reply

_NAMED_CALLS = ("function_call", "custom_tool_call")
_LAST_EVENTS = ("response.completed", "response.done")
_FAILURES = ("response.incomplete", "response.failed")
_ITEM_TYPES = {  # by the middle of an event's type, for one that does not carry its item
    **dict.fromkeys(("output_text", "content_part", "refusal"), "message"),
    **dict.fromkeys(("reasoning", "reasoning_text", "reasoning_summary_text"), "reasoning"),
    "reasoning_summary_part": "reasoning",
    "function_call_arguments": "function_call",
    "custom_tool_call_input": "custom_tool_call",
}


class ResponsesEditor(ApiEditor):
    """Edits output items, which are numbered here in the order in which they appear.

    A stream says everything up to four times: in deltas, in two kinds of `done` event, and in its last event.
    """

    def __init__(self) -> None:
        self._types: list[str] = []  # of each item
        self._numbers: dict[str | int, int] = {}  # by an item's ids, and by its `output_index`
        self._by_type: defaultdict[str, list[int]] = defaultdict(list)
        self._text_blocks: dict[tuple[int, int], int] = {}  # by an item's number and a `content_index`
        self._final_items: list[int] = []
        self._output_path: JsonPath = ("output",)
        self._opening: Json = {}

    def read(self, event: Json) -> EventReading:
        kind = as_text(event.get("type"))
        subject, _, step = kind.removeprefix("response.").partition(".")
        if subject in _ITEM_TYPES:
            return self._read_part_event(event, subject, step)
        if subject == "output_item":
            item = as_object(event.get("item"))
            number = self._find_item(event, item, _read_type(item), is_new=step == "added")
            opens_text = step == "added" and self._types[number] == "message"
            stage = EventStage.OPENS_TEXT if opens_text else EventStage.BODY
            return EventReading(stage, self._read_item(item, number, ("item",), step != "added"), number)
        if kind in _FAILURES or is_error(event):
            return EventReading(EventStage.UNEDITABLE)
        if kind in _LAST_EVENTS:
            self._output_path = ("response", "output")
        elif "output" not in event:
            self._opening = self._opening or as_object(event.get("response"))
            return EventReading(block=self._numbers.get(as_text(event.get("item_id"))))
        return EventReading(EventStage.LAST, self._read_output(event))

    def _read_part_event(self, event: Json, subject: str, step: str) -> EventReading:
        number = self._find_item(event, {}, _ITEM_TYPES[subject], is_new=False)
        is_whole, fields = step == "done", []
        if subject == "function_call_arguments":
            fields = _read_call(event, number, (), "arguments" if is_whole else "delta", is_whole)
        elif subject == "content_part":
            if self._types[number] == "message":
                block = self._find_text_block(number, event.get("content_index"))
                fields = _read_text(as_object(event.get("part")), block, ("part", "text"), is_whole)
        elif subject == "output_text":
            block = self._find_text_block(number, event.get("content_index"))
            fields = _read_text(event, block, ("text" if is_whole else "delta",), is_whole)
        elif _ITEM_TYPES[subject] == "reasoning" and (delta := as_text(event.get("delta"))):
            fields = [ReplyField(FieldKind.REASONING, number, (), delta)]
        return EventReading(
            EventStage.UNEDITABLE if subject == "refusal" else EventStage.BODY, fields, number
        )

    def _read_output(self, event: Json) -> list[ReplyField]:
        """Read the last event's items. Some servers give them new ids, so they are matched by their order."""
        items, fields = value_at(event, self._output_path), []
        seen: Counter[str] = Counter()
        for position, item in enumerate(map(as_object, items) if type(items) is list else ()):
            kind = _read_type(item)
            known = self._by_type[kind][seen[kind] : seen[kind] + 1]
            seen[kind] += 1
            number = self._numbers.get(as_text(item.get("id")))
            if number is None or self._types[number] != kind:
                number = known[0] if known else self._add_item(kind)
            self._final_items.append(number)
            fields += self._read_item(item, number, (*self._output_path, position), True)
        return fields

    def _read_item(self, item: Json, number: int, path: JsonPath, is_whole: bool) -> list[ReplyField]:
        kind = _read_type(item)
        if kind in _NAMED_CALLS:
            return _read_call(item, number, path, "arguments", is_whole)
        if kind.endswith("_call"):  # a built-in tool's, which has no name to correct
            return [] if item.get("execution") == "server" else [ReplyField(FieldKind.NAME, number, (), "")]
        if kind == "reasoning":
            steps = as_objects(item.get("content")) or as_objects(item.get("summary"))
            text = "".join(as_text(step.get("text")) for step in steps)
            return [ReplyField(FieldKind.REASONING, number, (), text, True)] if text else []
        fields, parts = [], item.get("content") if kind == "message" else None
        for index, part in enumerate(map(as_object, parts) if type(parts) is list else ()):
            block = self._find_text_block(number, index)
            fields += _read_text(part, block, (*path, "content", index, "text"), is_whole)
        return fields

    def _find_item(self, event: Json, item: Json, kind: str, is_new: bool) -> int:
        """Return the item that an event is about. It names it by id, by position, or not at all."""
        ids = (as_text(event.get("item_id") or item.get("id")), as_text(item.get("call_id")))
        keys = [key for key in (*ids, as_count(event.get("output_index"))) if key not in ("", None)]
        if not is_new:
            for key in keys:
                if key in self._numbers:
                    return self._numbers[key]
            if self._by_type[kind] and not (item and keys):
                return self._by_type[kind][-1]
        number = self._add_item(kind)
        self._numbers.update((key, number) for key in keys if key is not None)
        return number

    def _add_item(self, kind: str) -> int:
        self._by_type[kind].append(len(self._types))
        self._types.append(kind)
        return len(self._types) - 1

    def _find_text_block(self, item: int, content_index: object) -> int:
        return self._text_blocks.setdefault((item, as_count(content_index) or 0), len(self._text_blocks))

    def keep_alive(self, first_held: HeldEvent, writer: ReplyWriter) -> bytes:
        """Repeat the last sequence number, so that the held events can keep theirs."""
        (event,) = split_written(writer.keep_alive())
        response = event.payload["response"]
        response |= {key: self._opening[key] for key in ("id", "created_at", "model") if key in self._opening}
        number = max((as_count(first_held.payload.get("sequence_number")) or 0) - 1, 0)
        return named_event(event.payload["type"], sequence_number=number, response=response)

    def _set_name(self, event: HeldEvent, path: JsonPath, name: str, namespace: str) -> None:
        event.set(path, name)
        if namespace and len(path) > 1:  # an item, and not the event that ends its arguments
            event.set((*path[:-1], "namespace"), namespace)

    def _is_empty_delta(self, event: HeldEvent) -> bool:
        return event.payload.get("delta") == ""

    def _add_calls(
        self, events: list[HeldEvent], emptied: set[int], calls: Reply, writer: ReplyWriter
    ) -> list[HeldEvent]:
        dropped = self._find_dropped_items(events, emptied)
        events = drop_blocks(events, dropped, "output_index")
        position = find_closing(events)
        last, (*added, completed) = events[position], split_written(writer.finish_stream(calls, {}))
        items = zip(self._final_items, value_at(last.payload, self._output_path) or (), strict=False)
        kept = [item for number, item in items if number not in dropped]
        if type(value_at(last.payload, self._output_path[:-1])) is dict:
            last.set(self._output_path, kept + completed.payload["response"]["output"])
        if len(self._output_path) == 1:
            return events
        streamed = {number for number in self._numbers.values() if number not in dropped}
        for event in added:
            event.set(("output_index",), event.payload["output_index"] + len(streamed))
        return [*events[:position], *added, *events[position:]]

    def _find_dropped_items(self, events: Sequence[HeldEvent], emptied: set[int]) -> set[int]:
        """Return the messages that have no text left, and that the client has not heard of."""
        with_text = {item for (item, _), block in self._text_blocks.items() if block not in emptied}
        unsent = {event.reading.block for event in events if event.reading.stage is EventStage.OPENS_TEXT}
        sent = set(self._numbers.values()) - unsent
        return {item for item, _ in self._text_blocks} - with_text - sent

    def _renumber(self, before: HeldEvents, after: Iterable[HeldEvent]) -> Iterable[HeldEvent]:
        number = as_count(next(event.payload for event in before if event.is_json).get("sequence_number"))
        for event in after:
            if number is not None and event.is_json:
                event.set(("sequence_number",), number)
                number += 1
            yield event


def _read_type(item: Json) -> str:
    return as_text(item.get("type")) or "message"


def _read_text(holder: Json, block: int, path: JsonPath, is_whole: bool) -> list[ReplyField]:
    text = as_text(holder.get(str(path[-1])))
    return [ReplyField(FieldKind.TEXT, block, path, text, is_whole)] if text else []


def _read_call(holder: Json, number: int, path: JsonPath, key: str, is_whole: bool) -> list[ReplyField]:
    fields = []
    if (name := as_text(holder.get("name"))) or path:
        namespace = as_text(holder.get("namespace"))
        fields.append(ReplyField(FieldKind.NAME, number, (*path, "name"), name, True, namespace))
    if arguments := as_text(holder.get(key)):
        # Some servers give all of them as the item is added, and then again in deltas.
        is_whole = is_whole or bool(path)
        fields.append(ReplyField(FieldKind.ARGUMENTS, number, (*path, key), arguments, is_whole))
    return fields
