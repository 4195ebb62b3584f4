"""Neutral messages and tools in the shape of chat completions."""

import json
from collections import deque
from collections.abc import Sequence

from turntap.wire.types import Json, Message, Tool, ToolCall

_UNTYPED_IMAGE = "data:application/octet-stream;base64,"  # as Ollama's are read
_IMAGE_TYPES = {"/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}  # by their first bytes, in base64


def chat_tool(tool: Tool) -> Json:
    parameters = tool.parameters or {"type": "object", "properties": {}}
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def arguments_text(call: ToolCall) -> str:
    """Arguments that are no JSON object stay as they were written."""
    return call.raw if call.arguments is None else json.dumps(call.arguments, ensure_ascii=False)


def chat_call(call: ToolCall, call_id: str) -> Json:
    return {
        "id": call_id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments_text(call)},
    }


def chat_messages(messages: Sequence[Message]) -> list[Json]:
    """Calls without ids get them, and results without ids answer the calls in order."""
    entries: list[Json] = []
    unanswered: deque[str] = deque()
    images: list[str] = []  # only a user message may hold these, and none may come between results
    count = 0
    for message in messages:
        if message.role == "tool":
            next_id = unanswered.popleft() if unanswered else ""
            entries.append(
                {"role": "tool", "tool_call_id": message.call_id or next_id, "content": message.text}
            )
            images += message.images
            continue
        if images:
            entries.append({"role": "user", "content": _content("", images)})
            images = []
        entry: Json = {"role": message.role, "content": _content(message.text, message.images)}
        if message.reasoning:
            entry["reasoning_content"] = message.reasoning
        if message.calls:
            # Mistral's templates take only ids of nine letters and digits.
            ids = [call.id or f"call{count + index:05}" for index, call in enumerate(message.calls)]
            entry["tool_calls"] = list(map(chat_call, message.calls, ids))
            unanswered, count = deque(ids), count + len(ids)
        entries.append(entry)
    return [*entries, {"role": "user", "content": _content("", images)}] if images else entries


def _content(text: str, images: Sequence[str]) -> str | list[Json]:
    if not images:
        return text
    parts: list[Json] = [{"type": "text", "text": text}] if text else []
    return parts + [{"type": "image_url", "image_url": {"url": _typed(url)}} for url in images if url]


def _typed(url: str) -> str:
    if not url.startswith(_UNTYPED_IMAGE):
        return url
    data = url.removeprefix(_UNTYPED_IMAGE)
    return f"data:image/{_IMAGE_TYPES.get(data[:4], 'png')};base64,{data}"
