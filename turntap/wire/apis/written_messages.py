"""Reads, joins and writes the messages of a request's body as they are written, with every field and part kept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, ClassVar

from turntap.wire.apis.request_fields import read_content, read_role
from turntap.wire.json_values import as_objects, as_text
from turntap.wire.types import REASONING_FIELDS, Api, Json

_SEPARATOR = "\n\n"
_TEXT_PARTS = ("text", "input_text", "output_text")


@dataclass(frozen=True)
class WrittenMessage:
    """One message of a conversation. On Responses, the assistant's is several items: reasoning, text and calls."""

    role: str  # system, user, assistant or tool
    items: Sequence[Json]
    is_top_level: bool = False  # the system prompt, in a field of its own


class MessageFormat:
    """The messages of chat completions, and of Ollama's chat. Subclasses say how another API differs."""

    field: ClassVar[str] = "messages"
    prompt_field: ClassVar[str] = ""  # where the system prompt is, if not among the messages
    result_field: ClassVar[str] = "content"

    def read(self, body: Json) -> list[WrittenMessage]:
        entries = self._read_items(body.get(self.field))
        if prompt := self.prompt_field and body.get(self.prompt_field):
            return [
                WrittenMessage("system", [{"role": "system", "content": prompt}], is_top_level=True),
                *entries,
            ]
        return entries

    def write(self, body: Json, entries: list[WrittenMessage]) -> Json:
        """Return a copy of the body that has these messages."""
        body = {key: value for key, value in body.items() if key != self.prompt_field}
        if entries and entries[0].is_top_level:
            body[self.prompt_field] = self._write_prompt(entries[0].items[0]["content"])
            entries = entries[1:]
        return body | {self.field: self._write_items(entries)}

    def new(self, role: str, text: str) -> WrittenMessage:
        return WrittenMessage(role, [{"role": role, "content": text}])

    def is_text(self, entry: WrittenMessage) -> bool:
        parts = (part for item in entry.items for part in self._parts(item.get("content")))
        return all(map(_is_text_part, parts)) and not any(item.get("images") for item in entry.items)

    def join(self, entries: Sequence[WrittenMessage], role: str) -> WrittenMessage:
        """Return one message of this role, with all that these hold."""
        items = [item for entry in entries for item in entry.items]
        joined = self._join_items(items, role) if len(items) > 1 else items[0] | {"role": role}
        return WrittenMessage(role, [joined], role == "system" and entries[0].is_top_level)

    def add_to_result(self, result: WrittenMessage, message: WrittenMessage) -> WrittenMessage | None:
        """Return the result with the message's text at its end, or None if a result cannot hold that message."""
        if not self.is_text(message):
            return None
        extended = self._extend_result(result.items[-1], self._parts(message.items[0].get("content")))
        return replace(result, items=[*result.items[:-1], extended]) if extended else None

    def _read_items(self, items: Any) -> list[WrittenMessage]:
        return [WrittenMessage(read_role(item), [item]) for item in as_objects(items)]

    def _write_items(self, entries: list[WrittenMessage]) -> list[Json]:
        return [item for entry in entries for item in entry.items]

    def _write_prompt(self, content: Any) -> Any:
        return content

    def _write_content(self, parts: list[Json]) -> Any:
        """Text alone becomes a string, which every template can print."""
        return _plain_text(parts) if all(map(_is_text_part, parts)) else parts

    def _text_part(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def _parts(self, content: Any) -> list[Json]:
        listed = content if type(content) is list else [content]
        return [
            part if type(part) is dict else self._text_part(read_content(part)[0]) for part in listed if part
        ]

    def _join_contents(self, contents: Iterable[Any]) -> Any:
        """Put their parts one after another. Some servers join parts with nothing between, so a blank line is added."""
        parts: list[Json] = []
        for added in filter(None, map(self._parts, contents)):
            if parts and _is_text_part(parts[-1]) and _is_text_part(added[0]):
                added[0] = added[0] | {"text": _SEPARATOR + added[0]["text"]}
            parts += added
        return self._write_content(parts)

    def _join_items(self, items: Sequence[Json], role: str) -> Json:
        joined = {key: value for item in reversed(items) for key, value in item.items()}
        joined.update(role=role, content=self._join_contents(item.get("content") for item in items))
        for key in joined.keys() & {"images", "tool_calls", "tools"}:
            joined[key] = [each for item in items if type(item.get(key)) is list for each in item[key]]
        for key in joined.keys() & REASONING_FIELDS:
            joined[key] = _SEPARATOR.join(filter(None, (as_text(item.get(key)) for item in items)))
        return joined

    def _extend_result(self, result: Json, parts: list[Json]) -> Json | None:
        content = result.get(self.result_field)
        if type(content) is list:
            return result | {self.result_field: self._join_contents([content, parts])}
        if type(content) is dict:  # a screenshot, say
            return None
        return result | {self.result_field: f"{as_text(content)}{_SEPARATOR}{_plain_text(parts)}"}


class _MessagesFormat(MessageFormat):
    """Anthropic's Messages, where results are blocks of a user message."""

    prompt_field = "system"

    def _read_items(self, items: Any) -> list[WrittenMessage]:
        entries = []
        for item in as_objects(items):
            blocks = self._parts(item.get("content"))
            results = [block for block in blocks if block.get("type") == "tool_result"]
            if not results:
                entries.append(WrittenMessage(read_role(item), [item]))
                continue
            entries.append(WrittenMessage("tool", results))
            if rest := [block for block in blocks if block.get("type") != "tool_result"]:
                entries.append(WrittenMessage("user", [item | {"content": rest}]))
        return entries

    def _write_items(self, entries: list[WrittenMessage]) -> list[Json]:
        items: list[Json] = []
        follows_results = False
        for entry in entries:
            if entry.role == "tool":
                items.append({"role": "user", "content": list(entry.items)})
            elif entry.role == "user" and follows_results:
                items[-1]["content"] += self._parts(entry.items[0].get("content"))
            else:
                items += entry.items
            follows_results = entry.role == "tool"
        return items

    def _write_content(self, parts: list[Json]) -> Any:
        return parts  # they may have `cache_control`


class _ResponsesFormat(MessageFormat):
    """OpenAI's Responses, where calls, results and reasoning are items of their own."""

    field, prompt_field, result_field = "input", "instructions", "output"

    def new(self, role: str, text: str) -> WrittenMessage:
        part = {"type": "output_text", "text": text} if role == "assistant" else self._text_part(text)
        return WrittenMessage(role, [{"type": "message", "role": role, "content": [part]}])

    def is_text(self, entry: WrittenMessage) -> bool:
        return all(map(_is_message_item, entry.items)) and super().is_text(entry)

    def join(self, entries: Sequence[WrittenMessage], role: str) -> WrittenMessage:
        """Join the items that are messages, in the place of the first. Other items stay as they are."""
        items = [item for entry in entries for item in entry.items]
        messages = list(filter(_is_message_item, items))
        if not messages:
            return WrittenMessage(role, items)
        joined = super().join([replace(entries[0], items=messages)], role)
        message = joined.items[0]
        if role == "assistant" and len(messages) > 1:
            parts = message["content"]
            message["content"] = [
                each | {"type": "output_text"} if _is_text_part(each) else each for each in parts
            ]
        first = next(index for index, item in enumerate(items) if item is messages[0])
        later = (item for item in items[first:] if not _is_message_item(item))
        return replace(joined, items=[*items[:first], message, *later])

    def _read_items(self, items: Any) -> list[WrittenMessage]:
        if type(items) is str:
            return [WrittenMessage("user", [{"role": "user", "content": items}])]
        entries: list[WrittenMessage] = []
        for role, group in groupby(as_objects(items), _item_role):
            run = list(group)
            entries += (
                [WrittenMessage(role, run)]
                if role == "assistant"
                else [WrittenMessage(role, [item]) for item in run]
            )
        return entries

    def _write_prompt(self, content: Any) -> Any:
        return _plain_text(self._parts(content))

    def _write_content(self, parts: list[Json]) -> Any:
        return parts

    def _text_part(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def _extend_result(self, result: Json, parts: list[Json]) -> Json | None:
        return super()._extend_result(result, parts) if "output" in result else None


def message_format(api: Api) -> MessageFormat:
    return {Api.MESSAGES: _MessagesFormat, Api.RESPONSES: _ResponsesFormat}.get(api, MessageFormat)()


def _is_text_part(part: Json) -> bool:
    return part.get("type", "text") in _TEXT_PARTS and type(part.get("text")) is str


def _plain_text(parts: list[Json]) -> str:
    """Join text parts by line feeds, unless a part brings its own."""
    texts = [as_text(part.get("text")) for part in parts]
    return "".join(
        text if not index or text.startswith(_SEPARATOR) else f"\n{text}" for index, text in enumerate(texts)
    )


def _is_message_item(item: Json) -> bool:
    return as_text(item.get("type")) in ("message", "")


def _item_role(item: Json) -> str:
    if _is_message_item(item):
        return read_role(item)
    return "tool" if as_text(item.get("type")).endswith("_output") else "assistant"
