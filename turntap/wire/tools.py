"""Tool definitions and calls, in any API's shape."""

from typing import Any

import orjson

from turntap.wire.json_values import (
    MAX_DEPTH,
    TooBigError,
    UnreadableError,
    as_object,
    as_objects,
    as_text,
    fix_surrogates,
    make_writable,
    parse_json,
)
from turntap.wire.types import Json, Tool, ToolCall

SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")  # OpenAI and Ollama, Anthropic, MCP
JSON_TYPES = {
    name: name for name in ("object", "array", "string", "integer", "number", "boolean", "null")
} | {
    "dict": "object",  # BFCL, and harnesses that describe a Python signature
    "list": "array",
    "tuple": "array",
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
}
_FREE_TEXT: Json = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def read_tools(definitions: Any) -> list[Tool]:
    """A built-in tool is named by its type, and a namespace gives its members under their own names."""
    tools = []
    for definition in as_objects(definitions):
        kind = as_text(definition.get("type"))
        if kind == "namespace":
            tools += read_tools(definition.get("tools"))
            continue
        inner = as_object(definition.get("function") or definition.get("custom")) or definition
        if name := as_text(inner.get("name")) or (kind if kind != "function" else ""):
            tools.append(Tool(name, as_text(inner.get("description")), _schema(inner, kind)))
    return tools


def _schema(definition: Json, kind: str) -> Json:
    for key in SCHEMA_KEYS:
        if type(schema := definition.get(key)) is dict:
            return schema
    return _FREE_TEXT if kind == "custom" else {}


def read_call(name: Any, arguments: Any, call_id: Any = "") -> ToolCall:
    """A structured call, whose arguments may be JSON text or a value. Nothing is repaired or coerced."""
    if not (type(name) is type(call_id) is str and name.isascii() and call_id.isascii()):
        name, call_id = fix_surrogates(as_text(name)), fix_surrogates(as_text(call_id))
    if type(arguments) is str:
        raw = fix_surrogates(arguments)
        return ToolCall(name, _parse_arguments(raw), call_id, raw)
    if arguments is None:
        return ToolCall(name, {}, call_id)
    arguments = make_writable(arguments)
    if type(arguments) is dict:
        return ToolCall(name, arguments, call_id)
    return ToolCall(name, None, call_id, orjson.dumps(arguments).decode())


def read_chat_call(entry: Json) -> ToolCall:
    """One of `tool_calls`. A custom tool's free text becomes the argument `input`."""
    function = entry.get("function")
    if type(function) is dict:
        return read_call(
            function.get("name"), function.get("arguments"), entry.get("id") or function.get("id")
        )
    if custom := as_object(entry.get("custom")):
        return read_call(custom.get("name"), {"input": custom.get("input")}, entry.get("id"))
    return read_call(entry.get("name"), entry.get("arguments"), entry.get("id"))


def _parse_arguments(raw: str) -> Json | None:
    if not raw or raw.isspace():
        return {}
    try:
        value = parse_json(raw, _refuse)
    except TooBigError:
        raise
    except UnreadableError:
        return None
    if len(raw) > MAX_DEPTH or "\\u" in raw:
        value = make_writable(value)
    if value is None:
        return {}
    return value if type(value) is dict else None


def _refuse(constant: str) -> None:
    raise UnreadableError(f"holds {constant}, which is not a JSON value")
