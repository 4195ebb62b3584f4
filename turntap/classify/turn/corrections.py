"""Corrects a call's name and the types of its arguments, where there is just one reading."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import orjson

from turntap.classify.live_repairs import LiveRepair
from turntap.classify.turn.history.tool_names import find_meant_tool
from turntap.classify.turn.schema.allowed_types import AllowedTypes
from turntap.wire.json_values import UnreadableError, parse_json, parse_strict_json
from turntap.wire.tools import arguments_text, read_call
from turntap.wire.types import Json, JsonPath, Tool, ToolCall

_MAX_NAME = 400
# What may stand around a name and say nothing else. An argument there would be lost with it.
_DEBRIS = re.compile(
    r"(?:<function=|<[/|｜]?[\w▁:|｜]{1,40}>|</\w*+|\[/?[A-Z_]{3,20}\]|(?:to|name|function)=|call:|functions[.:]"
    r"""|commentary|analysis|json|:\d++|\(\)|\{\}|[\s"'`<>({])*+""",
    re.IGNORECASE,
)
_MODEL_NAMESPACE = re.compile(r"\Adefault_api[.:]")  # Gemini's and Gemma's
_INTEGER = re.compile(r"0|-?[1-9][0-9]*+")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,200}+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]{1,2})?")
_WORD_TYPES = dict.fromkeys(("true", "false", "True", "False"), "boolean") | {"null": "null"}
_BRACKET_TYPES = {"[": "array", "{": "object"}
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{},]', re.DOTALL)


def find_called_tool(name: str, tools: Sequence[Tool]) -> Tool | None:
    """Return the one tool that a name means: as it is, or apart from its case and a parser's debris."""
    fitting = _find_fitting_tools(name, tools)
    return fitting[0] if len({(tool.namespace, tool.name) for tool in fitting}) == 1 else None


def correct_name(name: str, tools: Sequence[Tool]) -> str | None:
    """Return the name to call in place of this one. None: it is right already, or has no single reading."""
    tool = find_called_tool(name, tools)
    if tool is None or name == tool.name or (name in tool.aliases and not tool.namespace):
        return None
    if not any(other.name == tool.name and other.namespace != tool.namespace for other in tools):
        return tool.name
    if not tool.namespace:
        return tool.name
    return None if name in tool.aliases else tool.aliases[0]  # only its namespace tells this tool apart


def _find_fitting_tools(name: str, tools: Sequence[Tool]) -> list[Tool]:
    if len(name) > _MAX_NAME:
        return [tool for tool in tools if tool.name == name]
    if exact := _find_named(name, tools):
        return exact
    for fold in (str, str.lower):
        spelt = {fold(each): each for tool in tools for each in (tool.name, *tool.aliases)}
        meant = _strip_debris(fold(_MODEL_NAMESPACE.sub("", name)), list(spelt))
        if meant and fold is str:
            return _find_named(meant, tools)
        if meant:
            return [tool for tool in tools if meant in map(fold, (tool.name, *tool.aliases))]
    return []


def _find_named(name: str, tools: Sequence[Tool]) -> list[Tool]:
    named = [tool for tool in tools if tool.name == name]
    return [tool for tool in named if not tool.namespace] or named or [t for t in tools if name in t.aliases]


def _strip_debris(written: str, names: list[str]) -> str | None:
    if written in names:
        return written
    found = find_meant_tool(written, [Tool(name) for name in names])
    is_all_debris = found and found.meant in written and _DEBRIS.fullmatch(written.replace(found.meant, ""))
    return found.meant if found and is_all_debris else None


def correct_calls(
    calls: Sequence[ToolCall], tools: Sequence[Tool]
) -> tuple[list[ToolCall], list[LiveRepair]]:
    """Return the calls as they should be run, and what that took. A corrected call is a copy, with a new `raw`."""
    corrected, repairs = [], set()
    for call in calls:
        tool = find_called_tool(call.name, tools)
        if name := correct_name(call.name, tools):
            call = replace(call, name=name)
            repairs.add(LiveRepair.NAME_CORRECTED)
        if tool and (retyped := _correct_arguments(call, tool.parameters)):
            call = replace(call, arguments=retyped.arguments, raw=retyped.raw)
            repairs.add(LiveRepair.ARGUMENT_CORRECTED)
        corrected.append(call)
    return corrected, [repair for repair in LiveRepair if repair in repairs]


def may_correct_string(schema: Json, path: JsonPath) -> bool:
    """Return whether a JSON string at this path in a tool's arguments could need correcting."""
    allowed = AllowedTypes(schema, in_every_branch=True)
    node: Any = schema
    try:
        for step in path:
            node = allowed.member(node, step)
        return not path or "string" not in allowed.types(node)
    except RecursionError:
        return False


def _correct_arguments(call: ToolCall, schema: Json) -> ToolCall | None:
    allowed = AllowedTypes(schema)
    try:
        if call.arguments is None:  # all of them may be in one string
            inner = _parse_strictly(call.raw)
            raw = (
                _unquote(inner, {"allOf": [schema, {"type": "object"}]}, allowed)
                if type(inner) is str
                else None
            )
        elif changes := dict(_find_changes(call.arguments, schema, allowed, ())):
            is_json = call.raw and _parse_strictly(call.raw) == call.arguments
            raw = _replace_strings(call.raw if is_json else arguments_text(call), changes)
        else:
            return None
        retyped = read_call(call.name, raw) if raw else None
    except (RecursionError, UnreadableError):
        return None
    return retyped if retyped and retyped.arguments is not None else None


def _find_changes(
    value: Any, node: Any, allowed: AllowedTypes, path: JsonPath
) -> Iterator[tuple[JsonPath, tuple[str, str]]]:
    """Yield the path of each string to correct, with that string and the JSON to write in its place."""
    if type(value) is str:
        if written := _unquote(value, node, allowed):
            yield path, (value, written)
    elif type(value) in (dict, list) and node is not True:
        for step, member in value.items() if type(value) is dict else enumerate(value):
            if type(member) in (str, dict, list):
                inner = allowed.member(node, step, value)
                yield from _find_changes(member, inner, allowed, (*path, step))


def _unquote(text: str, node: Any, allowed: AllowedTypes) -> str | None:
    """Return the JSON that a string holds, if the schema forbids a string and allows that."""
    types = allowed.types(node)
    if "string" in types:
        return None
    if _WORD_TYPES.get(text) in types:
        return text.lower()
    if ("integer" in types and _INTEGER.fullmatch(text)) or ("number" in types and _NUMBER.fullmatch(text)):
        return text
    text = text.strip(" \t\r\n")
    if _BRACKET_TYPES.get(text[:1]) in types and (value := _parse_strictly(text)) is not None:
        return _replace_strings(text, dict(_find_changes(value, node, allowed, ())))
    return None


def _parse_strictly(text: str) -> Any:
    try:
        return parse_strict_json(text)
    except orjson.JSONDecodeError:
        return None


def _replace_strings(text: str, changes: dict[JsonPath, tuple[str, str]]) -> str:
    """Replace the strings at these paths in valid JSON, and keep every other character."""
    path: list[Any] = []  # None: an object's key comes next

    def replace_token(found: re.Match[str]) -> str:
        token = found[0]
        if token in ("{", "["):
            path.append(None if token == "{" else 0)
        elif token in ("}", "]"):
            path.pop()
        elif token == ",":
            path[-1] = path[-1] + 1 if type(path[-1]) is int else None
        elif path[-1] is None:
            path[-1] = parse_json(token)
        elif (change := changes.get(tuple(path))) and parse_json(token) == change[0]:
            return change[1]
        return token

    return _TOKEN.sub(replace_token, text) if changes else text
