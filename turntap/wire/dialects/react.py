"""ReAct and its like: a line with the name and a line with the arguments, each after a label."""

import re
from collections.abc import Sequence

from turntap.wire.dialects.body import OBJECT_AHEAD, Headed
from turntap.wire.dialects.cursor import NAME, THE_END, Cursor, NoCall, Unreadable
from turntap.wire.dialects.plain_input import KEY, NOTHING, with_lone_input, with_plain_input
from turntap.wire.dialects.pythonic import read_arguments
from turntap.wire.dialects.schemas import Schema, describes_arguments
from turntap.wire.types import ToolCall

_COLON = r"(?: ?\d+)?(?:\*\*)?:(?:\*\*)?[ \t]*+"
_NO_INPUT_YET = re.compile(r"\s*+(?:`{1,3}\w*+\s*+)?\Z")
_PARENTHESIS = re.compile(rf"({NAME})?\((?=\s*+\w++\s*+=(?!=))")
_FENCE = re.compile(r"\s*+```[\w+#-]*+[ \t]*+\r?\n")
_FENCE_END = re.compile(r"\r?\n```")
_LINE = re.compile(r"[^\n✿]*+")


def _head(label: str) -> str:
    return rf"(?:\*\*)?(?:{label}){_COLON}[`\"\[]?({NAME})[`\"\]]?"


def _input(label: str) -> str:
    return rf"\s*+(?:\*\*)?(?:{label}){_COLON}"


class React(Headed):
    """For labels that nothing but a call has. The input may be plain text."""

    def __init__(self, name_label: str, input_label: str, cues: Sequence[str] = ()) -> None:
        super().__init__(_head(name_label))
        self.cues = cues
        self._input = re.compile(_input(input_label))
        self._begun_input = re.compile(rf"\s*+(?:{input_label[0]}[\w ✿]{{0,11}})?\Z")

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        name = lead[1]
        offered = name in cursor.tools
        cursor.pos = lead.end()
        if not cursor.take(self._input):
            if offered and cursor.sees(self._begun_input):
                raise Unreadable("expected the input", cut=True)
            cursor.pos = lead.start()
            raise NoCall
        if not offered and name.lower() in (*NOTHING, "final_answer"):
            raise NoCall
        if cursor.sees(_NO_INPUT_YET):
            raise Unreadable("expected the input", cut=True)
        if cursor.sees(OBJECT_AHEAD):
            cursor.add(name, self._object(cursor, name))
        elif (opening := cursor.sees(_PARENTHESIS)) and opening[1] in (None, name):
            cursor.pos = opening.end()
            cursor.mend("keyword_arguments")
            cursor.add(name, *read_arguments(cursor, name))
        else:
            cursor.calls.append((_in_fence if cursor.take(_FENCE) else _in_lines)(cursor, name))


def _in_fence(cursor: Cursor, name: str) -> ToolCall:
    """As Qwen-Agent's code interpreter takes its program."""
    if not (end := cursor.find(_FENCE_END)):
        raise Unreadable("a fence is not closed", cut=True)
    start, cursor.pos = cursor.pos, end.end()
    return with_lone_input(cursor, name, cursor.text[start : end.start()])


def _in_lines(cursor: Cursor, name: str) -> ToolCall:
    """One line, and those after it that begin with one of the tool's keys."""
    start, keys = cursor.pos, Schema.of_tool(cursor, name).keys()
    cursor.take(_LINE)
    while (key := cursor.sees(KEY)) and key[1] in keys:
        cursor.spend(3)
        cursor.pos = key.end()
        cursor.take(_LINE)
    try:
        return with_plain_input(cursor, name, cursor.text[start : cursor.pos].strip())
    except Unreadable as fault:
        fault.cut &= bool(cursor.sees(THE_END))
        raise


class Labelled(Headed):
    """For labels that prose and a tool's description have too. Only an object of values makes it a call."""

    def __init__(self, name_labels: Sequence[str], input_label: str) -> None:
        any_name = "|".join(name_labels)
        super().__init__(rf"(?<!\w){_head(any_name)}{_input(input_label)}(?={OBJECT_AHEAD.pattern}|\s*+\Z)")
        self.cues = [label + colon for label in name_labels for colon in (":", "**:")]

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        name = cursor.tool_name(lead[1])
        cursor.pos = lead.end()
        try:
            arguments = self._object(cursor, name)
        except Unreadable as fault:
            if name in cursor.tools and fault.cut:
                raise
            raise NoCall from None  # a sketch, such as `{city, days}`
        if describes_arguments(arguments) or (name not in cursor.tools and name.lower() in NOTHING):
            raise NoCall
        cursor.add(name, arguments)
