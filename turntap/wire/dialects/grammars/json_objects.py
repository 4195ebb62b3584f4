"""Calls written as JSON objects that hold the name: alone, in a list or in an envelope."""

import re
from contextlib import suppress
from typing import Any

import orjson

from turntap.wire.dialects.cursor import NAME, BrokenText, Cursor, NotACall
from turntap.wire.dialects.grammars.base import Grammar, end_open_list
from turntap.wire.dialects.grammars.react import read_plain_input
from turntap.wire.dialects.literals import has_more, parse_nested, read_value
from turntap.wire.dialects.schema_types import tool_schema
from turntap.wire.json_values import as_object
from turntap.wire.types import Json, ToolCall

_NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "recipient_name", "action")
_CLEAR_ARGUMENT_KEYS = ("arguments", "parameters", "args", "action_input", "tool_input", "tool_args")
_ARGUMENT_KEYS = (*_CLEAR_ARGUMENT_KEYS, "input", "params", "kwargs")
_ENVELOPES = ("tool_calls", "function_calls", "tool_uses", "tool_call", "function_call")
_LOOSE_ENVELOPES = ("function", "action", "command")  # these hold data as often as a call
SIDE_KEYS = {"id", "type", "index", "tool_call_id", "call_id", "thought", "thoughts", "reasoning", "reason"}
_CALL_TYPES = (None, "function", "function_call", "tool", "tool_call", "tool_use")

_IS_NAME = re.compile(NAME).fullmatch
_IS_FINAL_ANSWER = re.compile(r"final[ _-]?(?:answer|response)", re.I).fullmatch
_IS_NO_TOOL = re.compile(r"none|null|n/a|no[ _-]?(?:tool|action|function)", re.I).fullmatch
_IS_ANSWER_ACTION = re.compile(r"final|finish|answer|respond|response|reply", re.I).fullmatch
_LIST_END = re.compile(r"\s*+\]")
_LIKE_A_FUNCTION = re.compile(r"[a-z][_.][a-z]|^[a-z]++[A-Z]")
_Q = "[\"']?"  # a quote, if any
_LIST = re.compile(rf"\[|\{{\s*+{_Q}tool_calls{_Q}\s*+:\s*+\[")
_CALL_START = re.compile(
    rf"""\[?[\s{{]*+(?:{_Q}(?:{"|".join(sorted(SIDE_KEYS))}){_Q}\s*+:\s*+(?:"[^"]*+"|\d++)\s*+,\s*+)*+
    (?:{_Q}(?:tool_calls?|function_call|arguments){_Q}\s*+:\s*+[\[{{]
    |(?:{_Q}function{_Q}\s*+:\s*+\{{\s*+)?{_Q}(?:{"|".join(_NAME_KEYS)}){_Q}\s*+:\s*+{_Q}(?P<name>{NAME})
     {_Q}[\s,]*+{_Q}(?:(?P<key>{"|".join(_ARGUMENT_KEYS)}){_Q}\s*+:
     (?!\s*+\{{\s*+"type":\s*+"object",\s*+"properties")|\w*+{_Q}\Z))""",
    re.X,
)


class JsonObjects(Grammar):
    """Reads a JSON value, and decides whether it is calls or only data."""

    def __init__(self, lead: str) -> None:
        self.lead = re.compile(lead)

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        start = cursor.pos
        try:
            value = read_value(cursor)
        except BrokenText:
            fault_pos = cursor.pos
            in_list = _LIST.match(cursor.text, start)
            whole = _add_whole_items(cursor, in_list.end()) if in_list else False
            if whole and end_open_list(cursor):
                return
            cursor.pos = fault_pos
            if not (whole or cursor.marked or _began_as_call(cursor, start)):
                raise NotACall from None
            raise
        calls = _read_calls(cursor, value, cursor.marked)
        if not calls:
            raise NotACall
        _add_calls(cursor, calls)


def _add_whole_items(cursor: Cursor, start: int) -> bool:
    """Add the calls that a broken list or envelope begins with, move past them, and say whether there are any."""
    cursor.spend_on_text(cursor.pos - start)
    cursor.pos = end = start
    items: list[Any] = []
    repairs = cursor.repairs.copy()
    with suppress(BrokenText):
        while has_more(cursor, "]", not items):
            cursor.spend(3)
            items.append(read_value(cursor))
            end = cursor.pos
    cursor.pos, cursor.repairs = end, repairs
    cursor.take(_LIST_END)
    calls = _read_calls(cursor, items, cursor.marked)
    _add_calls(cursor, calls or [])
    return bool(calls)


def _add_calls(cursor: Cursor, calls: list[ToolCall]) -> None:
    if cursor.repairs:
        for call in calls:
            call.repairs = tuple(dict.fromkeys((*cursor.repairs, *call.repairs)))
        cursor.repairs.clear()
    cursor.calls += calls


def _began_as_call(cursor: Cursor, start: int) -> bool:
    begun = _CALL_START.match(cursor.text, start)
    if not begun:
        return False
    name = begun["name"]
    if name is None or name in cursor.tools:
        return True
    key = begun["key"]
    return not _IS_FINAL_ANSWER(name) and key in _CLEAR_ARGUMENT_KEYS and not _is_data(cursor, name, key, {})


def _read_calls(cursor: Cursor, value: Any, is_marked: bool) -> list[ToolCall] | None:
    """Return None unless all of the value is calls. `is_marked`: a marker or an envelope says that it is."""
    if isinstance(value, list):
        calls: list[ToolCall] = []
        for item in value:
            found = _read_calls(cursor, item, is_marked or bool(calls))
            if not found:
                return None
            calls += found
        return calls
    return _read_object_calls(cursor, value, is_marked) if isinstance(value, dict) else None


def _read_object_calls(cursor: Cursor, value: Json, is_marked: bool) -> list[ToolCall] | None:
    cursor.spend(5)
    for key in _NAME_KEYS:
        if isinstance(value.get(key), str):
            call = _read_call(cursor, value, key, is_marked)
            return [call] if call else None
    for key in _ENVELOPES:
        if key in value:
            return _read_calls(cursor, value[key], is_marked=True)
    for key in _LOOSE_ENVELOPES:
        if key in value and (calls := _read_calls(cursor, value[key], is_marked)):
            return calls
    if len(value) == 1:  # Apertus: the name is the key
        [(name, arguments)] = value.items()
        if isinstance(arguments, dict) and name not in _ARGUMENT_KEYS:
            return [ToolCall(name, arguments)] if is_marked or _fills_tool(cursor, name, arguments) else None
    return None


def _fits_tool(cursor: Cursor, name: str, arguments: Json) -> bool:
    """Whether an offered tool has this name and all of these arguments."""
    return name in cursor.tools and arguments.keys() <= set(tool_schema(cursor, name).keys())


def _fills_tool(cursor: Cursor, name: str, arguments: Json) -> bool:
    """As `_fits_tool`, with none missing that it requires. It takes that much to tell a loose form from data."""
    return _fits_tool(cursor, name, arguments) and arguments.keys() >= set(
        tool_schema(cursor, name).required_keys()
    )


def _names_no_tool(cursor: Cursor, name: str, name_key: str) -> bool:
    """Whether a name that is not offered is a model's way to say that it is answering."""
    if _IS_FINAL_ANSWER(name):
        return True
    if cursor.marked:
        return False
    return bool(_IS_NO_TOOL(name) or (name_key == "action" and cursor.tools and _IS_ANSWER_ACTION(name)))


def _read_call(cursor: Cursor, value: Json, name_key: str, is_marked: bool) -> ToolCall | None:
    name = cursor.resolve_name(value[name_key])
    offered = name in cursor.tools
    if not name or (not offered and _names_no_tool(cursor, name, name_key)):
        return None
    for key in _ARGUMENT_KEYS:
        if key in value:
            if not cursor.marked and _is_definition(cursor, name, value):
                return None
            call = _build_call(cursor, name, value[key])
            if key == "action_input" and call.arguments is None and isinstance(value[key], str):
                with suppress(BrokenText):
                    call = read_plain_input(cursor, name, value[key])
            if is_marked or offered:
                return call
            plain = call.arguments is not None and _is_plain_call(value, name_key, key)
            return call if plain and not _is_data(cursor, name, key, call.arguments or {}) else None
    rest = {key: each for key, each in value.items() if key != name_key and key not in SIDE_KEYS}
    fits = _fills_tool if name_key == "name" else _fits_tool  # any record may have a `name`
    if is_marked or (value.get("type") in _CALL_TYPES and fits(cursor, name, rest)):
        return ToolCall(name, rest, repairs=("flat_arguments",) if rest else ())
    return None


def _is_data(cursor: Cursor, name: str, argument_key: str, arguments: Json) -> bool:
    """Whether a name with arguments is mere data. An invented tool resembles a function or an offered tool."""
    if not cursor.tools or _LIKE_A_FUNCTION.search(name):
        return False
    cursor.spend(len(cursor.tools))
    is_proper_noun = (
        name.istitle() and name.isalpha() and not any(tool[:1].isupper() for tool in cursor.tools)
    )
    is_proper_noun &= argument_key == "arguments" and name.lower() not in cursor.tools
    if argument_key != "parameters" and not (is_proper_noun and arguments):
        return False
    return not (arguments and any(_fits_tool(cursor, tool, arguments) for tool in cursor.tools))


def _is_plain_call(value: Json, name_key: str, argument_key: str) -> bool:
    """Whether the shape alone shows a call, the name being unknown."""
    if not _IS_NAME(value[name_key]) or value.keys() - SIDE_KEYS != {name_key, argument_key}:
        return False
    if value.get("type") not in _CALL_TYPES:
        return False
    if name_key == "action":
        return argument_key == "action_input"
    return argument_key in _CLEAR_ARGUMENT_KEYS or name_key != "name" or value.get("type") == "tool_use"


def _is_definition(cursor: Cursor, name: str, value: Json) -> bool:
    """Whether an object describes a tool, and does not call it."""
    if "arguments" in value:
        return False
    if "description" in value:
        return True
    given = as_object(value.get("parameters"))
    is_schema = given.get("type") in ("object", "dict") and isinstance(given.get("properties"), dict)
    return is_schema and "properties" not in tool_schema(cursor, name).keys()  # noqa: SIM118


def _build_call(cursor: Cursor, name: str, written: Any) -> ToolCall:
    if isinstance(written, dict):
        return ToolCall(name, written)
    if written is None or written == [] or (isinstance(written, str) and not written.strip()):
        return ToolCall(name, {})
    if not isinstance(written, str):
        return ToolCall(name, None, raw=orjson.dumps(written).decode())
    with suppress(BrokenText):
        arguments = parse_nested(cursor, written)
        if isinstance(arguments, dict):
            return ToolCall(name, arguments, raw=str(written), repairs=("string_arguments",))
    return ToolCall(name, None, raw=str(written))
