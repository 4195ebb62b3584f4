"""The base class of grammars, and the simplest one: a name, then its arguments as an object."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from turntap.wire.dialects.cursor import FENCE_CLOSE, FENCE_OPEN, NEVER, BrokenText, Cursor, NotACall
from turntap.wire.dialects.literals import Syntax, read_value
from turntap.wire.dialects.schema_types import apply_types, tool_schema
from turntap.wire.types import Json

OBJECT_AHEAD = re.compile(r"\s*+(?:`{3}\w*+\s*+)?\{")


class Grammar(ABC):
    """Reads one kind of body. Its patterns also tell the scanner where to look for one."""

    lead: re.Pattern[str]  # matches where a body of this kind begins
    mark = ""  # a pattern for a beginning that shows a call even with no opener before it
    name_end = ""  # a pattern for a marker after the name, such as [ARGS], that also shows a call
    cues: Sequence[str] = ()  # words with which it begins, and which are prose unless a call follows

    @abstractmethod
    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        """Move past one body, and add each whole call to the cursor. Raises NotACall or BrokenText."""


class NameFirst(Grammar):
    """A call that begins with the tool's name, which `head` captures. An object follows, then `end` if given."""

    def __init__(
        self, head: str, end: str = "", *, mark: str = "", name_end: str = "", syntax: Syntax = Syntax.JSON
    ) -> None:
        self.lead = re.compile(head)
        self.end = re.compile(end) if end else NEVER
        self.mark = mark
        self.name_end = name_end
        self._syntax = syntax

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        name = cursor.resolve_name(lead[1])
        if not cursor.marked and name not in cursor.tools:
            raise NotACall
        cursor.pos = lead.end()
        read_arguments = self._read_object if cursor.peek(OBJECT_AHEAD) else self.read_other_arguments
        arguments = read_arguments(cursor, name)
        if self.end is not NEVER:
            cursor.skip_space()
            if not cursor.take(self.end):
                cursor.note_repair("missing_closer")
        cursor.add_call(name, arguments)

    def read_other_arguments(self, cursor: Cursor, name: str) -> Json:
        """Read arguments that are not written as an object. Here there can be none."""
        self.expect_end(cursor)
        return {}

    def at_call_end(self, cursor: Cursor) -> bool:
        cursor.skip_space()
        return bool(cursor.peek(self.end) or cursor.peek(cursor.closer))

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
