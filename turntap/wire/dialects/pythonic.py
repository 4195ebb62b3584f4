"""Calls written as Python: `name(key=value)`, alone or in a list. Only literals are read; nothing is run."""

import re
from typing import Any

from turntap.wire.dialects.body import Body
from turntap.wire.dialects.cursor import NAME, Cursor, NoCall, Unreadable
from turntap.wire.dialects.schemas import Schema
from turntap.wire.dialects.strings import Syntax
from turntap.wire.dialects.values import has_more, peek, read_literal
from turntap.wire.types import Json

_HEAD = re.compile(rf"(print\(\s*+)?({NAME})\(")
KEYWORD = re.compile(r"\s*+([\w$.-]++)\s*+=(?!=)")
_PARENTHESIS = re.compile(r"\s*+\)")


class Pythonic(Body):
    lead = re.compile(rf"(\[\s*+)?{_HEAD.pattern}")

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        if not cursor.marked and cursor.tool_name(lead[3]) not in cursor.tools:
            raise NoCall
        before = len(cursor.calls)
        try:
            if not lead[1]:
                _read_call(cursor)
                return
            cursor.pos += 1
            while has_more(cursor, "]", len(cursor.calls) == before, outermost=True):
                _read_call(cursor)
            cursor.calls[-1].repairs += tuple(cursor.repairs)
        except Unreadable as fault:
            # Without a keyword this may be any code, such as a comprehension.
            if cursor.marked or fault.cut or KEYWORD.match(cursor.text, lead.end()):
                raise
            del cursor.calls[before:]
            raise NoCall from None


def _read_call(cursor: Cursor) -> None:
    cursor.spend(10)
    peek(cursor)
    if not (head := cursor.take(_HEAD)):
        raise cursor.expected("a call")
    name = cursor.tool_name(head[2])
    if name not in cursor.tools:
        name = name.removesuffix(".call")  # Llama 3.1's built-in tools
    arguments, raw = read_arguments(cursor, name)
    if head[1] and not cursor.take(_PARENTHESIS):
        raise cursor.expected(")")
    cursor.add(name, arguments, raw)


def read_arguments(cursor: Cursor, name: str) -> tuple[Json | None, str]:
    """From just inside the parentheses to past them. Arguments that cannot be named come as None, and as text."""
    start = cursor.pos
    positional: list[Any] = []
    named: Json = {}
    while has_more(cursor, ")", not positional and not named):
        if keyword := cursor.take(KEYWORD):
            named[keyword[1]] = read_literal(cursor, Syntax.PYTHON, 2)
        else:
            positional.append(read_literal(cursor, Syntax.PYTHON, 2))
    if "trailing_comma" in cursor.repairs:  # Python allows it
        cursor.repairs.remove("trailing_comma")
    if not positional:
        return named, ""
    schema = Schema.of_tool(cursor, name)
    keys = schema.keys()[: len(positional)]
    if len(positional) == 1 and not named and _holds_the_arguments(positional[0], schema):
        cursor.mend("object_arguments")
        return positional[0], ""
    if len(keys) < len(positional) or named.keys() & keys:
        return None, cursor.text[start : cursor.pos - 1]
    cursor.mend("positional_arguments")
    return dict(zip(keys, positional, strict=True)) | named, ""


def _holds_the_arguments(value: Any, schema: Schema) -> bool:
    """Whether the object in `f({"a": 1})` is all of the arguments, and not the first."""
    keys = schema.keys()
    if not isinstance(value, dict) or (keys and "object" in schema.member(keys[0]).kinds()):
        return False
    return not keys or not value or not value.keys().isdisjoint(keys)
