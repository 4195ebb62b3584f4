"""Writes a turn's prompt, tools and reply as the JSON attributes of the GenAI conventions, within a size limit."""

from collections.abc import Iterable, Iterator

import orjson

from turntap.otlp.span import Value
from turntap.wire.json_values import TooBigError, make_writable
from turntap.wire.tools import arguments_text
from turntap.wire.types import Finish, Json, Message, Reply, Request, ToolCall

MAX_TEXT = 16_000  # characters of one text, result or call's arguments
MAX_ATTRIBUTE = 128 * 1024  # bytes. Each turn repeats its history, and receivers refuse large requests.
_MAX_CALLS = 64  # of one message

_FINISH_REASONS = {Finish.CALLS: "tool_call", Finish.FILTERED: "content_filter", Finish.ABORTED: "error"}


def finish_reason(reply: Reply) -> str:
    """Return why the model stopped, in the conventions' word where they have one."""
    if reply.finish is None:
        return "stop" if reply.complete and not reply.error else "error"
    return _FINISH_REASONS.get(reply.finish, reply.finish.value)


def content_attributes(request: Request, reply: Reply) -> dict[str, Value]:
    """Return the attributes that hold text. `turntap.content_cut` says that some of it was left out."""
    writer = _ContentWriter()
    choices = [each for each in (reply, *reply.other_choices) if each.text or each.reasoning or each.calls]
    tools = (
        {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
        }
        for tool in request.tools
    )
    lists = {
        "gen_ai.input.messages": writer.fit(map(writer.message, reversed(request.messages)))[::-1],
        "gen_ai.output.messages": writer.fit(map(writer.choice, choices)),
        "gen_ai.tool.definitions": writer.fit(tools),
    }
    found: dict[str, Value] = {name: f"[{','.join(items)}]" for name, items in lists.items() if items}
    return found | {"turntap.content_cut": True} if writer.has_cut else found


class _ContentWriter:
    """Writes messages, and notes whether it had to leave anything out."""

    def __init__(self) -> None:
        self.has_cut = False

    def fit(self, items: Iterable[Json]) -> list[str]:
        """Return as JSON the first items that fit in one attribute."""
        written, room = [], MAX_ATTRIBUTE
        for item in items:
            try:
                encoded = orjson.dumps(make_writable(item))
            except TooBigError:  # nested too deeply
                self.has_cut = True
                continue
            room -= len(encoded) + 1
            if room < 0:
                self.has_cut = True
                break
            written.append(encoded.decode())
        return written

    def message(self, message: Message) -> Json:
        if message.role != "tool":
            return {"role": message.role, "parts": list(self._parts(message))}
        self.has_cut |= bool(message.images)
        response = self._shorten(message.text)
        result = {"type": "tool_call_response", "id": message.call_id or None, "response": response}
        return {"role": "tool", "parts": [result]}

    def choice(self, reply: Reply) -> Json:
        said = Message("assistant", reply.text, reply.calls, reasoning=reply.reasoning)
        return self.message(said) | {"finish_reason": finish_reason(reply)}

    def _parts(self, message: Message) -> Iterator[Json]:
        self.has_cut |= bool(message.images) or len(message.calls) > _MAX_CALLS
        for kind, text in (("reasoning", message.reasoning), ("text", message.text)):
            if text:
                yield {"type": kind, "content": self._shorten(text)}
        yield from map(self._call, message.calls[:_MAX_CALLS])

    def _call(self, call: ToolCall) -> Json:
        text = arguments_text(call)
        arguments = self._shorten(text) if call.arguments is None or len(text) > MAX_TEXT else call.arguments
        return {"type": "tool_call", "id": call.id or None, "name": call.name, "arguments": arguments}

    def _shorten(self, text: str) -> str:
        if len(text) <= MAX_TEXT:
            return text
        self.has_cut = True
        half = MAX_TEXT // 2
        return f"{text[:half]}[… {len(text) - MAX_TEXT:,} characters left out …]{text[-half:]}"
