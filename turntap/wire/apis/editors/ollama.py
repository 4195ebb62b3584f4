"""Edits a reply of Ollama's /api/chat, whole or streamed."""

from turntap.wire.apis.editors.base import ApiEditor, find_closing
from turntap.wire.apis.editors.held import EventReading, EventStage, FieldKind, HeldEvent, ReplyField
from turntap.wire.apis.reply_builder import is_error
from turntap.wire.apis.spec import ReplyWriter
from turntap.wire.json_values import as_object, as_text
from turntap.wire.raw_events import replace_payload
from turntap.wire.types import Json, JsonPath, Reply

_HEAD_FIELDS = ("model", "created_at")


class OllamaEditor(ApiEditor):
    """Edits lines that each hold a piece of one message. A call comes whole, in one line."""

    def __init__(self) -> None:
        self._lines = self._calls = 0

    def read(self, event: Json) -> EventReading:
        message, fields = as_object(event.get("message")), []
        if thinking := as_text(message.get("thinking")):
            fields.append(ReplyField(FieldKind.REASONING, 0, (), thinking))
        if content := as_text(message.get("content")):
            fields.append(ReplyField(FieldKind.TEXT, 0, ("message", "content"), content))
        calls = message.get("tool_calls")
        for position, entry in enumerate(calls if type(calls) is list else ()):
            function = as_object(as_object(entry).get("function"))
            path: JsonPath = ("message", "tool_calls", position, "function")
            name, arguments = as_text(function.get("name")), function.get("arguments")
            fields.append(ReplyField(FieldKind.NAME, self._calls, (*path, "name"), name, True))
            if arguments:
                kind = FieldKind.ARGUMENTS if type(arguments) is str else FieldKind.ARGUMENTS_OBJECT
                fields.append(ReplyField(kind, self._calls, (*path, "arguments"), arguments, True))
            self._calls += 1
        self._lines += 1
        if event.get("error") or event.get("tool_calls") or (not message and is_error(event)):
            return EventReading(EventStage.UNEDITABLE, fields)
        return EventReading(EventStage.LAST if event.get("done") is True else EventStage.BODY, fields)

    def keep_alive(self, first_held: HeldEvent, writer: ReplyWriter) -> bytes:
        return _write_line(first_held, {}).raw

    def _is_empty_delta(self, event: HeldEvent) -> bool:
        said = (value for key, value in event.payload["message"].items() if key != "role")
        return event.reading.stage is EventStage.BODY and not any(said)

    def _add_calls(
        self, events: list[HeldEvent], emptied: set[int], calls: Reply, writer: ReplyWriter
    ) -> list[HeldEvent]:
        added = {"tool_calls": writer.write_document(calls, {})["message"]["tool_calls"]}
        position = find_closing(events)
        message = as_object(events[position].payload.get("message"))
        if self._lines == 1 or message.get("content"):
            events[position].set(("message",), message | added)
        else:
            events.insert(position, _write_line(events[position], added))
        return events


def _write_line(like: HeldEvent, fields: Json) -> HeldEvent:
    head = {key: like.payload[key] for key in _HEAD_FIELDS if key in like.payload}
    line = head | {"message": {"role": "assistant", "content": ""} | fields, "done": False}
    return HeldEvent(replace_payload(b"{}\n", line), EventReading())
