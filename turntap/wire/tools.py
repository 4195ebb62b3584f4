"""Tools and structured calls: read them in any API's shape, write them in chat's, and follow a schema's `$ref`."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import orjson

from turntap.wire import json_values
from turntap.wire.exact_numbers import write_spaced_json
from turntap.wire.json_values import as_object, as_text, fix_surrogates, make_writable
from turntap.wire.types import Json, JsonPath, Tool, ToolCall

SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")  # OpenAI and Ollama, Anthropic, MCP
DEFINITION_KEYWORDS = ("$defs", "definitions")
# The keys under these keywords are names, not more keywords.
KEYWORDS_WITH_NAMES = ("properties", "patternProperties", *DEFINITION_KEYWORDS, "dependentSchemas")
# The JSON Schema type that each name means. BFCL, and harnesses that describe a signature, use Python's names.
JSON_TYPES = {name: name for name in ("object", "array", "string", "integer", "number", "boolean", "null")}
JSON_TYPES |= {"dict": "object", "list": "array", "tuple": "array"}
JSON_TYPES |= {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_FREE_TEXT_SCHEMA = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def read_tools(definitions: Any, path: JsonPath = (), namespace: str = "") -> list[Tool]:
    """Read the list of tools at `path`. A built-in one is named by its type, and a namespace's by their own names."""
    tools: list[Tool] = []
    for index, definition in enumerate(definitions if type(definitions) is list else ()):
        if type(definition) is dict:
            add_definition(tools, definition, (*path, index), namespace)
    return tools


def add_definition(tools: list[Tool], definition: Json, path: JsonPath, namespace: str = "") -> None:
    """Add the tool that a definition describes, or all in a namespace. Helpers are inlined: it runs for each."""
    kind = definition.get("type")
    if kind == "namespace":
        own_name = ".".join(filter(None, (namespace, as_text(definition.get("name")))))
        tools += read_tools(definition.get("tools"), (*path, "tools"), own_name)
        return
    kind = kind if kind and type(kind) is str else "function"
    inner = definition.get("function") or definition.get("custom")
    inner = inner if type(inner) is dict else definition
    name, description, schema = inner.get("name"), inner.get("description"), inner.get("parameters")
    if not (name and type(name) is str):
        if kind == "function":
            return
        name = kind
    description = description if type(description) is str else ""
    schema = schema if type(schema) is dict else _read_schema(inner, kind)
    strict, deferred = inner.get("strict") is True, definition.get("defer_loading") is True
    tools.append(Tool(name, description, schema, kind, namespace, path, strict, deferred))


def merge_tools(tools: Iterable[Tool]) -> list[Tool]:
    """Return each tool once, in the place of its first definition and with the content of its last."""
    return list({(tool.namespace, tool.name): tool for tool in tools}.values())


def with_aliases(tools: Sequence[Tool]) -> Sequence[Tool]:
    """Return the tools under every name that a call may use. An alias never replaces a tool's own name."""
    aliased = [tool for tool in tools if tool.kind != "function" or tool.namespace]
    if not aliased:
        return tools
    names = {tool.name for tool in tools}
    copies = (Tool(alias, "", tool.parameters) for tool in aliased for alias in tool.aliases)
    return [*tools, *(copy for copy in copies if copy.name not in names)]


def find_tool(tools: Sequence[Tool], name: str) -> Tool | None:
    """Return the tool that a call of this name means. One outside any namespace comes first."""
    named = (tool for tool in tools if tool.name == name)
    exact = min(named, key=lambda tool: bool(tool.namespace), default=None)
    return exact or next((tool for tool in tools if name in tool.aliases), None)


def find_schema_path(body: Json, tool: Tool) -> JsonPath | None:
    """Return where in a request's body a tool's schema is, or None if it has none there."""
    definition: Any = body
    try:
        for step in tool.path:
            definition = definition[step]
    except (LookupError, TypeError):
        return None
    for wrapper in (("function",), ()):
        inner = as_object(as_object(definition).get("function") if wrapper else definition)
        if key := next((key for key in SCHEMA_KEYS if type(inner.get(key)) is dict), None):
            return (*tool.path, *wrapper, key)
    return None


def _read_schema(definition: Json, kind: str) -> Json:
    for key in SCHEMA_KEYS:
        schema = definition.get(key)
        if type(schema) is dict:
            return schema
    return _FREE_TEXT_SCHEMA if kind == "custom" else {}


def read_call(name: Any, arguments: Any, call_id: Any = "") -> ToolCall:
    """Read a structured call, whose arguments may be JSON text or a value. Nothing is repaired or coerced."""
    if not (type(name) is type(call_id) is str and name.isascii() and call_id.isascii()):
        name, call_id = fix_surrogates(as_text(name)), fix_surrogates(as_text(call_id))
    if type(arguments) is str:
        raw = arguments if arguments.isascii() else fix_surrogates(arguments)
        return ToolCall(name, _parse_arguments(raw), call_id, raw)
    if arguments is None:
        return ToolCall(name, {}, call_id)
    arguments = make_writable(arguments)
    if type(arguments) is dict:
        return ToolCall(name, arguments, call_id)
    return ToolCall(name, None, call_id, orjson.dumps(arguments).decode())


def read_chat_call(entry: Json) -> ToolCall:
    """Read an entry of `tool_calls`. A custom tool's free text becomes the argument `input`."""
    function = entry.get("function")
    if type(function) is dict:
        call_id = entry.get("id") or function.get("id")
        return read_call(function.get("name"), function.get("arguments"), call_id)
    custom = as_object(entry.get("custom"))
    if custom:
        return read_call(custom.get("name"), {"input": custom.get("input")}, entry.get("id"))
    return read_call(entry.get("name"), entry.get("arguments"), entry.get("id"))


def _parse_arguments(raw: str) -> Json | None:
    if not raw or raw.isspace():
        return {}
    try:
        value = json_values.parse_json(raw, _refuse_constant)
    except json_values.TooBigError:
        raise
    except json_values.UnreadableError:
        return None
    if len(raw) > json_values.MAX_DEPTH or "\\u" in raw:  # it may be too deep, or hold half a surrogate pair
        value = make_writable(value)
    if value is None:
        return {}
    return value if type(value) is dict else None


def _refuse_constant(constant: str) -> None:
    raise json_values.UnreadableError(f"holds {constant}, which is not a JSON value")


def chat_tool(tool: Tool) -> Json:
    parameters = tool.parameters or {"type": "object", "properties": {}}
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def chat_call(call: ToolCall, call_id: str) -> Json:
    function = {"name": call.name, "arguments": arguments_text(call)}
    return {"id": call_id, "type": "function", "function": function}


def arguments_text(call: ToolCall) -> str:
    """Write a call's arguments as JSON. Those that are no JSON object stay as they were written."""
    return call.raw if call.arguments is None else write_spaced_json(call.arguments)


class SchemaReferences:
    """Follows JSON pointers, `$id` and `$anchor` within one schema."""

    def __init__(self, root: Json) -> None:
        self._root = root

    def resolve(self, reference: str) -> Json | None:
        """Return the schema that a `$ref` names, or None if it points to another document or to nothing."""
        document, _, fragment = reference.partition("#")
        node: Any = self._by_name.get(document) if document else self._root
        if fragment and not fragment.startswith("/"):
            return self._by_name.get(f"#{fragment}") if node is not None else None
        for step in unquote(fragment).split("/")[1:]:
            if type(node) is list:
                node = {str(index): item for index, item in enumerate(node)}
            node = node.get(step.replace("~1", "/").replace("~0", "~")) if type(node) is dict else None
        return node if type(node) is dict else None

    @cached_property
    def _by_name(self) -> dict[str, Json]:
        return dict(_find_named_schemas(self._root))


def _find_named_schemas(value: Any) -> Iterator[tuple[str, Json]]:
    if type(value) is dict:
        for key, prefix in (("$id", ""), ("$anchor", "#")):
            if type(value.get(key)) is str:
                yield prefix + value[key], value
        value = list(value.values())
    if type(value) is list:
        for member in value:
            yield from _find_named_schemas(member)
