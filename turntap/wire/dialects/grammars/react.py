"""Calls written as in ReAct: a line with the name and a line with the input, each after a label."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from turntap.wire.dialects.cursor import NAME, BrokenText, Cursor, NotACall
from turntap.wire.dialects.grammars.base import OBJECT_AHEAD, NameFirst
from turntap.wire.dialects.grammars.pythonic import read_arguments
from turntap.wire.dialects.literals import QUOTE, Syntax, parse_nested, read_literal, read_string
from turntap.wire.dialects.schema_types import ValueSchema, describes_arguments, to_schema_type, tool_schema
from turntap.wire.types import Json, ToolCall

_COLON = r"(?: ?\d+)?(?:\*\*)?:(?:\*\*)?[ \t]*+"
_NO_INPUT_YET = re.compile(r"\s*+(?:`{1,3}\w*+\s*+)?\Z")
_PARENTHESIS = re.compile(rf"({NAME})?\((?=\s*+\w++\s*+=(?!=))")
_FENCE = re.compile(r"\s*+```[\w+#-]*+[ \t]*+\r?\n")
_FENCE_END = re.compile(r"\r?\n```")
_LINE = re.compile(r"[^\n✿]*+")
_NO_VALUE = ("", "none", "null", "n/a")
_KEY = re.compile(r"""\s*+["']?([^\W\d][\w.-]{0,127}+)["']?[ \t]*+(?:(=)(?!=)|:(?=[\s"']))[ \t]*+""")

_ONE_STRING = re.compile(r"""(["'])((?:\\.|(?!\1).|(?<=\w)'(?=\w))*+)\1""", re.S)
_BRACKET = re.compile(r"[\[{(]")
_BARE_END = re.compile(rf"\n|,(?={_KEY.pattern})|\Z")
_SEPARATOR = re.compile(r"\s*+,?\s*+")


def _name_line(label: str) -> str:
    return rf"(?:\*\*)?(?:{label}){_COLON}[`\"\[]?({NAME})[`\"\]]?"


def _input_label(label: str) -> str:
    return rf"\s*+(?:\*\*)?(?:{label}){_COLON}"


class React(NameFirst):
    """`Action: f` and `Action Input: ...`, or other labels that only a call has. The input may be plain text."""

    def __init__(self, name_label: str, input_label: str, cues: Sequence[str] = ()) -> None:
        super().__init__(_name_line(name_label))
        self.cues = cues
        self._input = re.compile(_input_label(input_label))
        self._unfinished_label = re.compile(rf"\s*+(?:{input_label[0]}[\w ✿]{{0,11}})?\Z")

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        name = lead[1]
        offered = name in cursor.tools
        cursor.pos = lead.end()
        if not cursor.take(self._input):
            if offered and cursor.peek(self._unfinished_label):
                raise BrokenText("expected the input", cut=True)
            cursor.pos = lead.start()
            raise NotACall
        if not offered and name.lower() in (*_NO_VALUE, "final_answer"):
            raise NotACall
        if cursor.peek(_NO_INPUT_YET):
            raise BrokenText("expected the input", cut=True)
        if cursor.peek(OBJECT_AHEAD):
            cursor.add_call(name, self._read_object(cursor, name))
        elif (opening := cursor.peek(_PARENTHESIS)) and opening[1] in (None, name):
            cursor.pos = opening.end()
            cursor.note_repair("keyword_arguments")
            cursor.add_call(name, *read_arguments(cursor, name))
        elif cursor.take(_FENCE):  # this is how Qwen-Agent's code interpreter takes its program
            end = cursor.find(_FENCE_END)
            if not end:
                raise BrokenText("a fence is not closed", cut=True)
            start, cursor.pos = cursor.pos, end.end()
            cursor.calls.append(_read_lone_input(cursor, name, cursor.text[start : end.start()]))
        else:
            cursor.calls.append(_read_input_lines(cursor, name))


def _read_input_lines(cursor: Cursor, name: str) -> ToolCall:
    """Read one line, and those after it that begin with one of the tool's keys."""
    start, keys = cursor.pos, tool_schema(cursor, name).keys()
    cursor.take(_LINE)
    while (key := cursor.peek(_KEY)) and key[1] in keys:
        cursor.spend(3)
        cursor.pos = key.end()
        cursor.take(_LINE)
    try:
        return read_plain_input(cursor, name, cursor.text[start : cursor.pos].strip())
    except BrokenText as fault:
        fault.cut &= cursor.is_at_end()
        raise


class LabelledLines(NameFirst):
    """`Tool: f` and `Arguments: {...}`. Prose has such labels too, so only an object of values makes it a call."""

    def __init__(self, name_labels: Sequence[str], input_label: str) -> None:
        labels = _name_line("|".join(name_labels)) + _input_label(input_label)
        super().__init__(rf"(?<!\w){labels}(?={OBJECT_AHEAD.pattern}|\s*+\Z)")
        self.cues = [label + colon for label in name_labels for colon in (":", "**:")]

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        name = cursor.resolve_name(lead[1])
        cursor.pos = lead.end()
        try:
            arguments = self._read_object(cursor, name)
        except BrokenText as fault:
            if name in cursor.tools and fault.cut:
                raise
            raise NotACall from None  # a sketch, such as `{city, days}`
        if describes_arguments(arguments) or (name not in cursor.tools and name.lower() in _NO_VALUE):
            raise NotACall
        cursor.add_call(name, arguments)


def read_plain_input(cursor: Cursor, name: str, text: str) -> ToolCall:
    """Read an action's input that is not an object: `key=value` pairs, or one value as plain text.

    Raises BrokenText where the text begins with one of the tool's keys, and is not all pairs.
    """
    if quoted := _ONE_STRING.fullmatch(text):
        text = quoted[2]
    if text.lower() in _NO_VALUE:
        return ToolCall(name, {})
    schema = tool_schema(cursor, name)
    if arguments := _read_keyword_input(cursor, text, schema):
        return ToolCall(name, arguments, repairs=("keyword_arguments",))
    return _read_lone_input(cursor, name, text)


def _read_lone_input(cursor: Cursor, name: str, text: str) -> ToolCall:
    """Take the text as the tool's one argument, as ReAct allows."""
    schema = tool_schema(cursor, name)
    key = schema.sole_key()
    if not key:
        return ToolCall(name, None, raw=text)
    value = to_schema_type(cursor, text, schema.member(key))
    return ToolCall(name, {key: value}, repairs=("positional_arguments",))


def _read_keyword_input(cursor: Cursor, text: str, schema: ValueSchema) -> Json | None:
    """Return None for a lone value that only looks like pairs, such as `x=5` for a solver or `CC=gcc make`."""
    first = _KEY.match(text)
    if not first:
        return None
    known = first[1] in schema.keys()  # noqa: SIM118
    has_equals_sign, quoted = first[2], QUOTE.match(text, first.end())
    if not (known or (has_equals_sign and (quoted or not schema.sole_key()))):
        return None
    try:
        arguments: Json = parse_nested(cursor, text, partial(_read_pairs, schema))
    except BrokenText:
        if known:
            raise
        return None
    return arguments


def _read_pairs(schema: ValueSchema, cursor: Cursor) -> Json:
    arguments: Json = {}
    while not cursor.is_at_end():
        cursor.spend(10)
        key = cursor.take(_KEY)
        if not key:
            raise cursor.expected("a key")
        arguments[key[1]] = _read_pair_value(cursor, schema.member(key[1]))
        cursor.take(_SEPARATOR)
    return arguments


def _read_pair_value(cursor: Cursor, schema: ValueSchema) -> Any:
    if opening := cursor.peek(QUOTE):
        return read_string(cursor, opening, Syntax.PYTHON)
    if cursor.peek(_BRACKET) and schema.types() != {"string"}:
        return read_literal(cursor, Syntax.PYTHON, 2)
    end = cursor.find(_BARE_END)
    if not end or end.start() == cursor.pos:
        raise cursor.expected("a value")
    start, cursor.pos = cursor.pos, end.start()
    return to_schema_type(cursor, cursor.text[start : cursor.pos].rstrip(", \t\r"), schema)
