"""Gives the path in a request's body of a call, a result, reasoning or a schema, in that API's own shape."""

from typing import Any

from turntap.wire.json_values import as_object, as_text
from turntap.wire.tools import SCHEMA_KEYS
from turntap.wire.types import REASONING_FIELDS, JsonPath, Request, Tool


def value_at(body: Any, path: JsonPath) -> Any:
    """Return the value at a path, or None."""
    for step in path:
        if type(step) is int:
            body = body[step] if type(body) is list and step < len(body) else None
        else:
            body = as_object(body).get(str(step))
    return body


def call_paths(request: Request, position: int) -> list[JsonPath]:
    """Return a path for each of a message's calls."""
    path, count = request.message_path(position), len(request.messages[position].calls)
    if type(value_at(request.body, (*path, "tool_calls"))) is list:
        return [(*path, "tool_calls", index) for index in range(count)]
    found = _typed_parts(request, position, ("tool_use", "_call"))
    return found if len(found) == count else [path] * count


def reasoning_path(request: Request, position: int) -> JsonPath:
    path = request.message_path(position)
    entry = as_object(value_at(request.body, path))
    fields: list[JsonPath] = [(*path, key) for key in REASONING_FIELDS if entry.get(key)]
    return next(iter(fields or _typed_parts(request, position, ("thinking", "reasoning"))), path)


def result_paths(request: Request) -> dict[tuple[JsonPath, str], JsonPath]:
    """Return the path of each result that is a block of a message, by the message's path and the call's id."""
    entries = request.body.get("messages")
    return {
        (("messages", index), as_text(block.get("tool_use_id"))): ("messages", index, "content", number)
        for index, entry in enumerate(entries if type(entries) is list else ())
        if type(blocks := as_object(entry).get("content")) is list
        for number, block in enumerate(map(as_object, blocks))
        if block.get("type") == "tool_result"
    }


def definition_path(request: Request, tool: Tool) -> JsonPath:
    """Return the path of the object that has a tool's name."""
    wrappers: list[JsonPath] = [("function",), ("custom",), ("tool", "definition")]
    paths = ((*tool.path, *wrapper) for wrapper in wrappers)
    return next((path for path in paths if type(value_at(request.body, path)) is dict), tool.path)


def schema_path(request: Request, tool: Tool) -> JsonPath | None:
    """Return None for a tool that has no schema in the request."""
    paths = ((*definition_path(request, tool), key) for key in SCHEMA_KEYS)
    return next((path for path in paths if type(value_at(request.body, path)) is dict), None)


def _typed_parts(request: Request, position: int, endings: tuple[str, ...]) -> list[JsonPath]:
    """Return a message's blocks, or the input items that make it up, whose type has one of these endings."""
    path = request.message_path(position)
    parts: list[JsonPath] = []
    if path[0] == "input" and type(first := path[-1]) is int:
        is_last = position + 1 == len(request.messages)
        end = len(request.body.get("input") or ()) if is_last else request.message_path(position + 1)[-1]
        parts = [("input", index) for index in range(first, end if type(end) is int else first + 1)]
    elif type(blocks := value_at(request.body, (*path, "content"))) is list:
        parts = [(*path, "content", index) for index in range(len(blocks))]
    return [part for part in parts if as_text(value_at(request.body, (*part, "type"))).endswith(endings)]
