"""Edits a chat completion, whole or streamed."""

from dataclasses import dataclass

from turntap.wire.apis.editors.base import ApiEditor, find_closing
from turntap.wire.apis.editors.held import EventReading, EventStage, FieldKind, HeldEvent, ReplyField
from turntap.wire.apis.reply_builder import is_error
from turntap.wire.apis.request_fields import read_reasoning
from turntap.wire.apis.spec import ReplyWriter
from turntap.wire.json_values import as_count, as_object, as_objects, as_text
from turntap.wire.raw_events import replace_payload
from turntap.wire.types import Json, JsonPath, Reply

_CHOICE: JsonPath = ("choices", 0)
_DELTA: JsonPath = (*_CHOICE, "delta")
_MESSAGE: JsonPath = (*_CHOICE, "message")
_CONTENT = {_DELTA: (*_DELTA, "content"), _MESSAGE: (*_MESSAGE, "content")}
_HEAD_FIELDS = ("id", "object", "created", "model", "system_fingerprint", "service_tier")
_UNEDITABLE = EventReading(EventStage.UNEDITABLE)


@dataclass(slots=True)
class _StreamedCall:
    number: int
    id: str
    name: str = ""
    last_piece: str = ""  # of its arguments

    def is_over(self, call_id: str, name: str, arguments: object) -> bool:
        """Return whether a piece with a name and this call's index starts another. Some servers give all index 0."""
        if call_id and self.id and call_id != self.id and (name != self.name or not arguments):
            return True
        opens = type(arguments) is dict or not arguments or as_text(arguments).lstrip().startswith("{")
        return bool(self.last_piece) and (name != self.name or (opens and self.last_piece.endswith("}")))


class ChatEditor(ApiEditor):
    """Edits the first choice. A reply with more of them is left alone."""

    def __init__(self) -> None:
        self._calls: list[_StreamedCall] = []
        self._by_index: dict[int | None, _StreamedCall] = {}
        self._chunks = 0  # each is a block of its own
        self._head: Json = {}

    def read(self, event: Json) -> EventReading:
        choices = event.get("choices")
        if not choices or type(choices) is not list:
            return _UNEDITABLE if is_error(event) else EventReading()
        choice, fields = as_object(choices[0]), []
        is_document = "delta" not in choice and "message" in choice
        path = _MESSAGE if is_document else _DELTA
        message = as_object(choice.get(str(path[-1])))
        content = message.get("content") or message.get("refusal")
        if reasoning := read_reasoning(message):
            fields.append(ReplyField(FieldKind.REASONING, 0, (), reasoning))
        if content:
            fields.append(ReplyField(FieldKind.TEXT, 0, _CONTENT[path], as_text(content) or "."))
        if message.get("tool_calls") or message.get("function_call"):
            fields += self._read_calls(message, path)
        stage = EventStage.BODY if choice.get("finish_reason") in (None, "", "null") else EventStage.CLOSING
        is_odd = content and (type(content) is not str or not message.get("content"))
        if is_odd or len(choices) > 1 or choice.get("index") or choice.get("error") or event.get("error"):
            stage = EventStage.UNEDITABLE
        elif is_document:
            stage = EventStage.UNEDITABLE if self._chunks else EventStage.LAST
        elif choice.get("message"):  # it repeats what the deltas gave
            stage = EventStage.UNEDITABLE
        self._head = self._head or event
        self._chunks += 1
        return EventReading(stage, fields, self._chunks)

    def _read_calls(self, message: Json, path: JsonPath) -> list[ReplyField]:
        key = "tool_calls" if message.get("tool_calls") else "function_call"
        entries, fields = message[key], []
        listed = enumerate(entries) if type(entries) is list else [(None, entries)]
        for position, entry in listed:
            place: JsonPath = (*path, key) if position is None else (*path, key, position)
            entry = function = as_object(entry)
            if wrapper := next((key for key in ("function", "custom") if as_object(entry.get(key))), None):
                function, place = entry[wrapper], (*place, wrapper)
            name, arguments = as_text(function.get("name")), function.get("arguments")
            if not (name or arguments or entry.get("id")):
                continue
            call = self._find_call(entry, name, arguments, is_whole=path is _MESSAGE)
            if name or not call.name:
                is_repeated = bool(name) and name == call.name
                fields.append(ReplyField(FieldKind.NAME, call.number, (*place, "name"), name, is_repeated))
                call.name += "" if is_repeated else name
            if arguments:
                is_text = type(arguments) is str
                kind = FieldKind.ARGUMENTS if is_text else FieldKind.ARGUMENTS_OBJECT
                fields.append(ReplyField(kind, call.number, (*place, "arguments"), arguments, not is_text))
                call.last_piece = (arguments.rstrip() or call.last_piece) if is_text else "}"
        return fields

    def _find_call(self, entry: Json, name: str, arguments: object, is_whole: bool) -> _StreamedCall:
        index, call_id = as_count(entry.get("index")), as_text(entry.get("id"))
        call = self._by_index.get(index)
        if call is None and self._calls and not (name or call_id):
            call = self._calls[-1]
        if call is None or is_whole or (name and call.name and call.is_over(call_id, name, arguments)):
            call = _StreamedCall(len(self._calls), call_id)
            self._calls.append(call)
        self._by_index[index] = call
        return call

    def keep_alive(self, first_held: HeldEvent, writer: ReplyWriter) -> bytes:
        return self._write_chunk({"content": ""}).raw

    def _is_empty_delta(self, event: HeldEvent) -> bool:
        if event.reading.stage is not EventStage.BODY or event.payload.get("usage"):
            return False
        said = {key for key, value in event.payload["choices"][0]["delta"].items() if value}
        return said <= ({"role"} if event.reading.block != 1 else set())

    def _add_calls(
        self, events: list[HeldEvent], emptied: set[int], calls: Reply, writer: ReplyWriter
    ) -> list[HeldEvent]:
        written = writer.write_document(calls, {})["choices"][0]
        added = {key: value for key, value in written["message"].items() if key not in ("role", "content")}
        position = find_closing(events)
        closing = events[position]
        choice = next(iter(as_objects(closing.payload.get("choices"))), {})
        if "delta" not in choice and "message" in choice:
            content = as_text(choice["message"].get("content")) or None
            closing.set(_MESSAGE, choice["message"] | added | {"content": content})
        else:
            for index, call in enumerate(added.get("tool_calls", ())):
                call["index"] = index
            if not choice:  # the stream gave no finish reason
                closing = self._write_chunk({})
                events.insert(position, closing)
            if as_object(choice.get("delta")).get("content"):  # the calls must not come before that text
                closing.set(_DELTA, choice["delta"] | added)
            else:
                events.insert(position, self._write_chunk(added))
        for event in [closing, *events[position:]]:
            if event is closing or event.reading.stage is EventStage.CLOSING:
                event.set((*_CHOICE, "finish_reason"), written["finish_reason"])
        return events

    def _write_chunk(self, delta: Json) -> HeldEvent:
        head = {key: self._head[key] for key in _HEAD_FIELDS if key in self._head}
        chunk = head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        return HeldEvent(replace_payload(b"data: {}\n\n", chunk), EventReading())
