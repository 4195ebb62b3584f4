"""ReAct: an `Action:` line with the name, and an `Action Input:` line with the arguments."""

import re

from turntap.wire.dialects.body import OBJECT_AHEAD, Headed
from turntap.wire.dialects.cursor import NAME, Cursor, NoCall, Unreadable
from turntap.wire.dialects.schemas import Schema, typed
from turntap.wire.neutral import Call

_LABEL = r"(?: ?\d+)?(?:\*\*)?:(?:\*\*)?[ \t]*+"
_INPUT = re.compile(rf"\s*+(?:\*\*)?Action(?: ?\d+)?[ _][Ii]nput{_LABEL}")
_BEGUN_INPUT = re.compile(r"\s*+(?:A[\w ]{0,11})?\Z")
_NO_INPUT_YET = re.compile(r"\s*+(?:`{1,3}\w*+\s*+)?\Z")
_LINE = re.compile(r"[^\n]*+")
_NOTHING = ("", "none", "null", "n/a")


class React(Headed):
    def __init__(self) -> None:
        super().__init__(rf"(?:\*\*)?Action{_LABEL}[`\"\[]?({NAME})[`\"\]]?")

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        name = lead[1]
        offered = name in cursor.tools
        cursor.pos = lead.end()
        if not cursor.take(_INPUT):
            if offered and cursor.sees(_BEGUN_INPUT):
                raise Unreadable("expected Action Input", cut=True)
            cursor.pos = lead.start()
            raise NoCall
        if not offered and name.lower() in (*_NOTHING, "final_answer"):
            raise NoCall
        if cursor.sees(_NO_INPUT_YET):
            raise Unreadable("expected the input", cut=True)
        if cursor.sees(OBJECT_AHEAD):
            cursor.add(name, self._object(cursor, name))
            return
        start = cursor.pos
        cursor.take(_LINE)
        text = cursor.text[start : cursor.pos].strip()
        quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
        cursor.calls.append(with_lone_input(cursor, name, text[1:-1] if quoted else text))


def with_lone_input(cursor: Cursor, name: str, text: str) -> Call:
    """ReAct lets a tool with one argument take it as plain text."""
    if text.lower() in _NOTHING:
        return Call(name, {})
    schema = Schema.of_tool(cursor, name)
    if not (key := schema.sole_key()):
        return Call(name, None, raw=text)
    return Call(name, {key: typed(cursor, text, schema.member(key))}, repairs=("positional_arguments",))
