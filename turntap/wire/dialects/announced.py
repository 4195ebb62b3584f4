"""`[Calling tool: f(...)]`: how servers and MCP clients put a past call in the history, which models imitate."""

import re

from turntap.wire.dialects.body import OBJECT_AHEAD, Headed
from turntap.wire.dialects.cursor import NAME, THE_END, Cursor, NoCall, Unreadable
from turntap.wire.dialects.pythonic import KEYWORD, read_arguments
from turntap.wire.types import Json

_PARENTHESIS = re.compile(r"[ ]?\(")
_PARENTHESIS_END = re.compile(r"\s*+\)")
_WITH = re.compile(r"(?i:(?: on server \S{1,128}+)?,? with(?: (?:arg(?:ument)?s|param(?:eter)?s|input))?:?)?")
_BRACKET_END = re.compile(r"\s*+\]")


class Announced(Headed):
    cues = ("[Calling tool", "[Calling Tool", "[CALLING TOOL", "[Calling function")

    def __init__(self) -> None:
        super().__init__(rf"(?:{'|'.join(map(re.escape, self.cues))}):? ++[`'\"]?({NAME})[`'\"]?")

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        name = cursor.tool_name(lead[1])
        cursor.pos = lead.end()
        if cursor.take(_BRACKET_END):
            if name not in cursor.tools:
                raise NoCall
            cursor.add(name, self._object(cursor, name) if cursor.sees(OBJECT_AHEAD) else {})
            return
        if not (in_parentheses := cursor.take(_PARENTHESIS)):
            cursor.take(_WITH)
        raw = ""
        if cursor.sees(OBJECT_AHEAD):
            arguments: Json | None = self._object(cursor, name)
            if in_parentheses and not cursor.take(_PARENTHESIS_END):
                raise cursor.expected(")")
        elif in_parentheses and (name in cursor.tools or cursor.sees(KEYWORD)):
            arguments, raw = read_arguments(cursor, name)
        elif name in cursor.tools and cursor.sees(THE_END):
            raise Unreadable("expected the arguments", cut=True)
        else:
            raise NoCall
        if not cursor.take(_BRACKET_END):
            cursor.mend("missing_closer")
        cursor.add(name, arguments, raw)
