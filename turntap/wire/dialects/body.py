"""What stands between a dialect's markers, and the simplest such grammar: a name, then its arguments."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from turntap.wire.dialects.cursor import FENCE_CLOSE, FENCE_OPEN, NEVER, SPACE, Cursor, NoCall, Unreadable
from turntap.wire.dialects.schemas import Schema, with_types
from turntap.wire.dialects.strings import Syntax
from turntap.wire.dialects.values import read_value
from turntap.wire.types import Json

OBJECT_AHEAD = re.compile(r"\s*+(?:`{3}\w*+\s*+)?\{")


class Body(ABC):
    lead: re.Pattern[str]  # matches where a body of this kind begins
    mark = ""  # a pattern for a beginning that shows a call even with no opener before it
    joint = ""  # a pattern for a marker after the name that shows as much
    cues: Sequence[str] = ()  # words with which it begins, and which are prose unless a call follows

    @abstractmethod
    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        """Moves past one body, and adds each whole call to the cursor."""


class Headed(Body):
    """`head` captures the tool's name. An object follows, then `end` if the dialect has one."""

    def __init__(
        self, head: str, end: str = "", *, mark: str = "", joint: str = "", syntax: Syntax = Syntax.JSON
    ) -> None:
        self.lead = re.compile(head)
        self.end = re.compile(end) if end else NEVER
        self.mark = mark
        self.joint = joint
        self._syntax = syntax

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        name = cursor.tool_name(lead[1])
        if not cursor.marked and name not in cursor.tools:
            raise NoCall
        cursor.pos = lead.end()
        arguments = self._object(cursor, name) if cursor.sees(OBJECT_AHEAD) else self.arguments(cursor, name)
        if self.end is not NEVER:
            cursor.take(SPACE)
            if not cursor.take(self.end):
                cursor.mend("missing_closer")
        cursor.add(name, arguments)

    def arguments(self, cursor: Cursor, name: str) -> Json:
        """Reads arguments that are not written as an object. Here there can be none."""
        self.expect_end(cursor)
        return {}

    def at_end(self, cursor: Cursor) -> bool:
        cursor.take(SPACE)
        return bool(cursor.sees(self.end) or cursor.sees(cursor.closer))

    def expect_end(self, cursor: Cursor) -> None:
        """With no closing marker, nothing shows that the last argument has been written."""
        if not self.at_end(cursor):
            ends_later = cursor.find(self.end) or cursor.find(cursor.closer)
            raise Unreadable("expected an argument or the end of the call", cut=not ends_later)

    def _object(self, cursor: Cursor, name: str) -> Json:
        fenced = cursor.take(FENCE_OPEN)
        arguments: Json = read_value(cursor, self._syntax)
        if fenced:
            cursor.take(FENCE_CLOSE)
        if self._syntax is Syntax.GEMMA:
            arguments = with_types(cursor, arguments, Schema.of_tool(cursor, name))
        return arguments
