"""The input of a ReAct action, where it is not an object: `key=value` pairs, or one value as plain text."""

import re
from functools import partial
from typing import Any

from turntap.wire.dialects.cursor import THE_END, Cursor, Unreadable
from turntap.wire.dialects.schemas import Schema, typed
from turntap.wire.dialects.strings import QUOTE, Syntax, read_string
from turntap.wire.dialects.values import parse, read_literal
from turntap.wire.types import Json, ToolCall

NOTHING = ("", "none", "null", "n/a")
KEY = re.compile(r"""\s*+["']?([^\W\d][\w.-]{0,127}+)["']?[ \t]*+(?:(=)(?!=)|:(?=[\s"']))[ \t]*+""")

_ONE_STRING = re.compile(r"""(["'])((?:\\.|(?!\1).|(?<=\w)'(?=\w))*+)\1""", re.S)
_BRACKET = re.compile(r"[\[{(]")
_BARE_END = re.compile(rf"\n|,(?={KEY.pattern})|\Z")
_SEPARATOR = re.compile(r"\s*+,?\s*+")


def with_plain_input(cursor: Cursor, name: str, text: str) -> ToolCall:
    """Raises Unreadable where the text begins with one of the tool's keys, and is not all pairs."""
    if quoted := _ONE_STRING.fullmatch(text):
        text = quoted[2]
    if text.lower() in NOTHING:
        return ToolCall(name, {})
    schema = Schema.of_tool(cursor, name)
    if arguments := _keywords(cursor, text, schema):
        return ToolCall(name, arguments, repairs=("keyword_arguments",))
    return with_lone_input(cursor, name, text)


def with_lone_input(cursor: Cursor, name: str, text: str) -> ToolCall:
    """ReAct lets a tool with one argument take it as plain text."""
    schema = Schema.of_tool(cursor, name)
    if not (key := schema.sole_key()):
        return ToolCall(name, None, raw=text)
    return ToolCall(name, {key: typed(cursor, text, schema.member(key))}, repairs=("positional_arguments",))


def _keywords(cursor: Cursor, text: str, schema: Schema) -> Json | None:
    """None for a lone value that only looks like pairs, such as `x=5` for a solver or `CC=gcc make`."""
    if not (first := KEY.match(text)):
        return None
    known = first[1] in schema.keys()  # noqa: SIM118
    quoted = QUOTE.match(text, first.end())
    if not (known or (first[2] and (quoted or not schema.sole_key()))):
        return None
    try:
        arguments: Json = parse(cursor, text, partial(_pairs, schema))
    except Unreadable:
        if known:
            raise
        return None
    return arguments


def _pairs(schema: Schema, cursor: Cursor) -> Json:
    arguments: Json = {}
    while not cursor.sees(THE_END):
        cursor.spend(10)
        if not (key := cursor.take(KEY)):
            raise cursor.expected("a key")
        arguments[key[1]] = _value(cursor, schema.member(key[1]))
        cursor.take(_SEPARATOR)
    return arguments


def _value(cursor: Cursor, schema: Schema) -> Any:
    if opening := cursor.sees(QUOTE):
        return read_string(cursor, opening, Syntax.PYTHON)
    if cursor.sees(_BRACKET) and schema.kinds() != {"string"}:
        return read_literal(cursor, Syntax.PYTHON, 2)
    end = cursor.find(_BARE_END)
    if not end or end.start() == cursor.pos:
        raise cursor.expected("a value")
    start, cursor.pos = cursor.pos, end.start()
    return typed(cursor, cursor.text[start : cursor.pos].rstrip(", \t\r"), schema)
