"""Calls written as Python, such as `name(key=value)`. Only literals are read; nothing is run."""

import re
from typing import Any

from turntap.wire.dialects.cursor import NAME, BrokenText, Cursor, NotACall
from turntap.wire.dialects.grammars.base import OBJECT_AHEAD, Grammar, NameFirst, end_open_list
from turntap.wire.dialects.literals import Syntax, has_more, next_char, read_literal
from turntap.wire.dialects.schema_types import ValueSchema, tool_schema
from turntap.wire.types import Json

_HEAD = re.compile(rf"(?P<print>print\(\s*+)?(?P<name>{NAME})\(")
_KEYWORD = re.compile(r"\s*+([\w$.-]++)\s*+=(?!=)")
_COMPREHENSION = re.compile(r"\s++for \w[\w, ]{0,80}? in ")
_CLOSE_PARENTHESIS = re.compile(r"\s*+\)")

_OPEN_PARENTHESIS = re.compile(r"[ ]?\(")
_WITH = re.compile(r"(?i:(?: on server \S{1,128}+)?,? with(?: (?:arg(?:ument)?s|param(?:eter)?s|input))?:?)?")
_BRACKET_END = re.compile(r"\s*+\]")


class Pythonic(Grammar):
    """`name(key=value)`, alone, in `print(...)` or in a list."""

    lead = re.compile(rf"(?P<list>\[\s*+)?{_HEAD.pattern}")

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        if not cursor.marked and cursor.resolve_name(lead["name"]) not in cursor.tools:
            raise NotACall
        before, last_call_end = len(cursor.calls), None
        try:
            if not lead["list"]:
                _read_call(cursor)
                return
            cursor.pos += 1
            while has_more(cursor, "]", len(cursor.calls) == before, outermost=True):
                _read_call(cursor)
                last_call_end = cursor.pos
            cursor.calls[-1].repairs += tuple(cursor.repairs)
        except BrokenText as fault:
            # Without a keyword this may be any code, such as a comprehension.
            if not (cursor.marked or fault.cut or _KEYWORD.match(cursor.text, lead.end())):
                del cursor.calls[before:]
                raise NotACall from None
            fault_pos = cursor.pos
            cursor.pos = last_call_end or fault_pos
            if not (last_call_end and not cursor.peek(_COMPREHENSION) and end_open_list(cursor)):
                cursor.pos = fault_pos
                raise


def _read_call(cursor: Cursor) -> None:
    cursor.spend(10)
    next_char(cursor)
    head = cursor.take(_HEAD)
    if not head:
        raise cursor.expected("a call")
    name = cursor.resolve_name(head["name"])
    if name not in cursor.tools:
        name = name.removesuffix(".call")  # Llama 3.1's built-in tools
    arguments, raw = read_arguments(cursor, name)
    if head["print"] and not cursor.take(_CLOSE_PARENTHESIS):
        raise cursor.expected(")")
    cursor.add_call(name, arguments, raw)


def read_arguments(cursor: Cursor, name: str) -> tuple[Json | None, str]:
    """Read from inside the parentheses to past them. Return the arguments, or None and their text if unnamed."""
    start = cursor.pos
    positional: list[Any] = []
    named: Json = {}
    while has_more(cursor, ")", not positional and not named):
        if keyword := cursor.take(_KEYWORD):
            named[keyword[1]] = read_literal(cursor, Syntax.PYTHON, 2)
        else:
            positional.append(read_literal(cursor, Syntax.PYTHON, 2))
    if "trailing_comma" in cursor.repairs:  # Python allows it
        cursor.repairs.remove("trailing_comma")
    if not positional:
        return named, ""
    schema = tool_schema(cursor, name)
    keys = schema.keys()[: len(positional)]
    if len(positional) == 1 and not named and _holds_the_arguments(positional[0], schema):
        cursor.note_repair("object_arguments")
        return positional[0], ""
    if len(keys) < len(positional) or named.keys() & keys:
        return None, cursor.text[start : cursor.pos - 1]
    cursor.note_repair("positional_arguments")
    return dict(zip(keys, positional, strict=True)) | named, ""


def _holds_the_arguments(value: Any, schema: ValueSchema) -> bool:
    """Whether the object in `f({"a": 1})` is all of the arguments, and not the first."""
    keys = schema.keys()
    if not isinstance(value, dict) or (keys and "object" in schema.member(keys[0]).types()):
        return False
    return not keys or not value or not value.keys().isdisjoint(keys)


class CallingTool(NameFirst):
    """`[Calling tool: f(...)]`: servers and MCP clients put a past call in the history so, and models imitate it."""

    cues = ("[Calling tool", "[Calling Tool", "[CALLING TOOL", "[Calling function")

    def __init__(self) -> None:
        super().__init__(rf"(?:{'|'.join(map(re.escape, self.cues))}):? ++[`'\"]?({NAME})[`'\"]?")

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        name = cursor.resolve_name(lead[1])
        cursor.pos = lead.end()
        if cursor.take(_BRACKET_END):
            if name not in cursor.tools:
                raise NotACall
            cursor.add_call(name, self._read_object(cursor, name) if cursor.peek(OBJECT_AHEAD) else {})
            return
        in_parentheses = cursor.take(_OPEN_PARENTHESIS)
        if not in_parentheses:
            cursor.take(_WITH)
        raw = ""
        if cursor.peek(OBJECT_AHEAD):
            arguments: Json | None = self._read_object(cursor, name)
            if in_parentheses and not cursor.take(_CLOSE_PARENTHESIS):
                raise cursor.expected(")")
        elif in_parentheses and (name in cursor.tools or cursor.peek(_KEYWORD)):
            arguments, raw = read_arguments(cursor, name)
        elif name in cursor.tools and cursor.is_at_end():
            raise BrokenText("expected the arguments", cut=True)
        else:
            raise NotACall
        if not (cursor.take(_BRACKET_END) or cursor.take_stop(["]"])):
            cursor.note_repair("missing_closer")
        cursor.add_call(name, arguments, raw)
