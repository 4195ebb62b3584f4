"""Edits a reply in Anthropic's Messages, whole or streamed."""

from turntap.wire.apis.editors.base import ApiEditor, drop_blocks, find_closing, split_written
from turntap.wire.apis.editors.held import EventReading, EventStage, FieldKind, HeldEvent, ReplyField
from turntap.wire.apis.reply_builder import is_error
from turntap.wire.apis.spec import ReplyWriter
from turntap.wire.events import named_event
from turntap.wire.json_values import as_count, as_object, as_text
from turntap.wire.types import Json, JsonPath, Reply

_DELTA_FIELDS = {"text": FieldKind.TEXT, "thinking": FieldKind.REASONING, "partial_json": FieldKind.ARGUMENTS}
_STAGES = {"message_delta": EventStage.CLOSING, "message_stop": EventStage.LAST}


class MessagesEditor(ApiEditor):
    """Edits content blocks. They are numbered here in the order in which they start."""

    def __init__(self) -> None:
        self._blocks: list[Json] = []  # as each started
        self._by_index: dict[int | None, int] = {}
        self._is_document = False

    def read(self, event: Json) -> EventReading:
        kind = as_text(event.get("type"))
        if kind == "content_block_start":
            number, block = len(self._blocks), as_object(event.get("content_block"))
            self._by_index[as_count(event.get("index"))] = number
            stage = EventStage.OPENS_TEXT if block.get("type") == "text" else EventStage.BODY
            return EventReading(stage, self._read_block(block, ("content_block",)), number)
        if kind in ("content_block_delta", "content_block_stop"):
            return self._read_delta(event)
        if kind in _STAGES:
            is_empty = kind == "message_delta" and not as_object(event.get("delta")).get("stop_reason")
            return EventReading(EventStage.BODY if is_empty else _STAGES[kind])
        if is_error(event) or as_object(event.get("message")).get("content"):
            return EventReading(EventStage.UNEDITABLE)
        if type(blocks := event.get("content")) is not list:
            return EventReading()
        self._is_document, fields = True, []
        for position, block in enumerate(blocks):
            fields += self._read_block(as_object(block), ("content", position))
        return EventReading(EventStage.LAST, fields)

    def _read_block(self, block: Json, path: JsonPath) -> list[ReplyField]:
        number = len(self._blocks)
        self._blocks.append(block)
        if block.get("type") != "tool_use":
            return _read_pieces(block, number, path)
        fields = [ReplyField(FieldKind.NAME, number, (*path, "name"), as_text(block.get("name")), True)]
        if arguments := block.get("input"):
            fields.append(ReplyField(FieldKind.ARGUMENTS_OBJECT, number, (*path, "input"), arguments, True))
        return fields

    def _read_delta(self, event: Json) -> EventReading:
        number = self._by_index.get(as_count(event.get("index")))
        fields = _read_pieces(as_object(event.get("delta")), number or 0, ("delta",))
        if number is None:
            return EventReading(EventStage.UNEDITABLE if fields else EventStage.BODY, fields)
        if self._blocks[number].get("type") != "tool_use":  # the server runs any other kind of call itself
            fields = [each for each in fields if each.kind is not FieldKind.ARGUMENTS]
        return EventReading(EventStage.BODY, fields, number)

    def keep_alive(self, first_held: HeldEvent, writer: ReplyWriter) -> bytes:
        event = first_held.payload
        if "delta" not in event or not first_held.reading.fields:
            return writer.keep_alive()  # the one for where no block is open
        delta = event["delta"] | {first_held.reading.fields[0].path[-1]: ""}
        return named_event("content_block_delta", index=event.get("index"), delta=delta)

    def _is_empty_delta(self, event: HeldEvent) -> bool:
        delta = event.payload.get("delta")
        return delta is not None and not any(map(delta.get, _DELTA_FIELDS))

    def _add_calls(
        self, events: list[HeldEvent], emptied: set[int], calls: Reply, writer: ReplyWriter
    ) -> list[HeldEvent]:
        written, closing = writer.write_document(calls, {}), events[find_closing(events)]
        if self._is_document:
            kept = [block for number, block in enumerate(closing.payload["content"]) if number not in emptied]
            closing.set(("content",), kept + written["content"])
            _set_stop_reason(closing, closing.payload, (), written)
            return events
        unsent = {event.reading.block for event in events if event.reading.stage is EventStage.OPENS_TEXT}
        dropped = emptied & unsent
        events = drop_blocks(events, dropped, "index")
        *added, ending, _ = split_written(writer.finish_stream(calls, {}))
        first_index = max(index or 0 for index in self._by_index) + 1 - len(dropped)
        for event in added:
            event.set(("index",), event.payload["index"] + first_index)
        if closing.reading.stage is EventStage.CLOSING:
            _set_stop_reason(closing, closing.payload["delta"], ("delta",), written)
        else:
            added.append(ending)
        position = find_closing(events)
        return [*events[:position], *added, *events[position:]]


def _read_pieces(holder: Json, number: int, path: JsonPath) -> list[ReplyField]:
    return [
        ReplyField(kind, number, (*path, key), holder[key])
        for key, kind in _DELTA_FIELDS.items()
        if as_text(holder.get(key))
    ]


def _set_stop_reason(event: HeldEvent, holder: Json, path: JsonPath, written: Json) -> None:
    event.set((*path, "stop_reason"), written["stop_reason"])
    if holder.get("stop_sequence"):
        event.set((*path, "stop_sequence"), None)
