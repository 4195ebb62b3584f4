"""ReAct: an `Action:` line with the name, and an `Action Input:` line with the arguments."""

import re

from turntap.wire.dialects.body import Headed
from turntap.wire.dialects.cursor import NAME, THE_END, Cursor, NoCall, Unreadable
from turntap.wire.dialects.schemas import Schema, typed

_LABEL = r"(?: ?\d+)?(?:\*\*)?:(?:\*\*)?[ \t]*+"
_INPUT = re.compile(rf"\s*+(?:\*\*)?Action(?: ?\d+)?[ _][Ii]nput{_LABEL}")
_BEGUN_INPUT = re.compile(r"\s*+(?:A[\w ]{0,11})?\Z")
_OBJECT = re.compile(r"\s*+(?:`{3}\w*+\s*+)?\{|\s*+`{1,3}\w*+\s*+\Z")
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
        if cursor.sees(THE_END):
            raise cursor.expected("the input")
        if cursor.sees(_OBJECT):
            cursor.add(name, self._object(cursor, name))
            return
        start = cursor.pos
        cursor.take(_LINE)
        text = cursor.text[start : cursor.pos].strip()
        schema = Schema.of_tool(cursor, name)
        if text.lower() in _NOTHING:
            cursor.add(name, {})
        elif key := schema.sole_key():
            cursor.mend("positional_arguments")
            bare = text[1:-1] if text[0] == text[-1] and text[0] in "\"'" else text
            cursor.add(name, {key: typed(cursor, bare, schema.member(key))})
        else:
            cursor.add(name, None, text)
