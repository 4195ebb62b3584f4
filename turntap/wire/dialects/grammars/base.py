"""The base class of grammars, and the simplest one: a name, then its arguments as an object."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from turntap.wire.dialects.cursor import FENCE_CLOSE, FENCE_OPEN, NEVER, BrokenText, Cursor, NotACall
from turntap.wire.dialects.grammars.xml_text import decode_entities
from turntap.wire.dialects.literals import Syntax, read_value
from turntap.wire.dialects.schema_types import apply_types, tool_schema
from turntap.wire.dialects.spelling import marker_pattern
from turntap.wire.types import Json

OBJECT_AHEAD = re.compile(r"\s*+(?:`{3}\w*+\s*+)?\{")
_COMMA_AT_END = re.compile(r"\s*+,\s*+\Z")
_NEXT_ITEM = re.compile(r"""\s*+(?:,|["'{]|[\w.]++(?:\(|\Z))""")
_LATE_BRACKET = re.compile(r"(?:\s*+[})]){1,4}+\s*+\]")


class Grammar(ABC):
    """Reads one kind of body. Its patterns also tell the scanner where to look for one."""

    lead: re.Pattern[str]  # matches where a body of this kind begins
    mark = ""  # a pattern for a beginning that shows a call even with no opener before it
    name_end = ""  # a pattern for a marker after the name, such as [ARGS], that also shows a call
    cues: Sequence[str] = ()  # words with which it begins, and which are prose unless a call follows
    name_alone = False  # a call with no arguments is only its name, between the dialect's markers

    @abstractmethod
    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        """Move past one body, and add each whole call to the cursor. Raises NotACall or BrokenText."""


def end_open_list(cursor: Cursor) -> bool:
    """End a list of calls that lacks its bracket, from just after a whole call. Return False if an item follows."""
    if cursor.peek(_COMMA_AT_END) or (cursor.is_at_end() and not cursor.ended):
        raise BrokenText("the list of calls is not closed", cut=True, outside_call=True)
    if cursor.peek(_NEXT_ITEM):
        return False
    if cursor.take(_LATE_BRACKET):
        cursor.calls[-1].repairs += ("extra_bracket",)
    elif not cursor.take_stop(["]"]):
        cursor.calls[-1].repairs += ("missing_bracket",)
    return True


class NameFirst(Grammar):
    """A call that begins with the tool's name, which `head` captures. An object follows, then any of `ends`."""

    def __init__(
        self,
        head: str,
        ends: Sequence[str] = (),
        *,
        mark: str = "",
        name_end: str = "",
        syntax: Syntax = Syntax.JSON,
    ) -> None:
        self.lead = re.compile(head)
        self._ends = ends
        one_end = "|".join(map(marker_pattern, ends))
        self.end = re.compile(rf"(?:{one_end})(?:\s*+(?:{one_end}))?") if ends else NEVER
        self._end_ahead = re.compile(rf"\s*+{self.end.pattern}")
        self.mark = mark
        self.name_end = name_end
        self._syntax = syntax

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        name = cursor.resolve_name(decode_entities(lead[1]))
        if not cursor.marked and name not in cursor.tools:
            raise NotACall
        cursor.pos = lead.end()
        if lead[0].endswith("/>"):
            cursor.take(self._end_ahead)
            cursor.add_call(name, {})
            return
        read_arguments = self._read_object if cursor.peek(OBJECT_AHEAD) else self.read_other_arguments
        arguments = read_arguments(cursor, name)
        if self.end is not NEVER:
            cursor.skip_space()
            if not (cursor.take(self.end) or cursor.take_stop(self._ends)):
                cursor.note_repair("missing_closer")
        cursor.add_call(name, arguments)

    def read_other_arguments(self, cursor: Cursor, name: str) -> Json:
        """Read arguments that are not written as an object. Here there can be none."""
        self.expect_end(cursor)
        return {}

    def at_call_end(self, cursor: Cursor) -> bool:
        cursor.skip_space()
        if cursor.peek(self.end) or cursor.peek(cursor.closer) or self.at_next_call(cursor):
            return True
        return cursor.at_stop(self._ends or cursor.own_closers)

    def at_next_call(self, cursor: Cursor) -> bool:
        start = cursor.pos
        has_opener = cursor.take(cursor.opener)
        cursor.skip_space()
        begins = bool((has_opener or self.mark) and cursor.peek(self.lead))
        cursor.pos = start
        return begins

    def expect_end(self, cursor: Cursor) -> None:
        """Require a closing marker: without one, nothing shows that the last argument has been written."""
        if not self.at_call_end(cursor):
            ends_later = cursor.find(self.end) or cursor.find(cursor.closer)
            raise BrokenText("expected an argument or the end of the call", cut=not ends_later)

    def _read_object(self, cursor: Cursor, name: str) -> Json:
        fenced = cursor.take(FENCE_OPEN)
        arguments: Json = read_value(cursor, self._syntax)
        if fenced:
            cursor.take(FENCE_CLOSE)
        if self._syntax is Syntax.GEMMA:
            arguments = apply_types(cursor, arguments, tool_schema(cursor, name))
        return arguments
