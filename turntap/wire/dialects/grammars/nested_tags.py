"""Calls whose arguments are tags named after their keys."""

import re
from collections.abc import Sequence
from typing import Any

from turntap.wire.dialects.cursor import NAME, BrokenText, Cursor, NotACall
from turntap.wire.dialects.grammars.base import OBJECT_AHEAD, NameFirst
from turntap.wire.dialects.grammars.xml_text import skip_cdata, strip_framing
from turntap.wire.dialects.schema_types import ValueSchema, to_schema_type, tool_schema
from turntap.wire.types import Json

_CONTAINERS = {"array", "object"}


class NestedTags(NameFirst):
    """Arguments as tags named after their keys, which may nest. `prefix` stands before every tag."""

    def __init__(self, head: str, ends: Sequence[str] = (), mark: str = "", prefix: str = "") -> None:
        super().__init__(head, ends, mark=mark)
        self._prefix = prefix
        self._child = re.compile(rf"\s*+{re.escape(prefix)}<([\w$][\w$.-]{{0,127}}+)(?:\s?(/))?>")
        self._opening_or_end = re.compile(rf"{re.escape(prefix)}<(?!/)|(?:[<\]][^\s]{{0,140}}+(?<!>))?\Z")

    def read_other_arguments(self, cursor: Cursor, name: str) -> Json:
        arguments = dict(self.read_children(cursor, self._ends[0], tool_schema(cursor, name), 1))
        self.expect_end(cursor)
        return arguments

    def read_children(
        self, cursor: Cursor, outer: str, schema: ValueSchema, depth: int
    ) -> list[tuple[str, Any]]:
        """Read the tags within one that `outer` closes."""
        cursor.check_depth(depth)
        listed = "array" in schema.types()
        children = []
        while child := cursor.take(self._child):
            cursor.spend(10)
            key, is_empty = child.groups()
            inner = schema.item() if listed else schema.member(key)
            closing = f"{self._prefix}</{key}>"
            if not is_empty and cursor.peek(self._child) and (self._prefix or inner.types() & _CONTAINERS):
                value = self._read_container(cursor, closing, inner, depth)
            else:
                text = "" if is_empty else self._read_text(cursor, closing, outer)
                if text is None:
                    text = self._read_unclosed_text(cursor, closing, outer, schema, is_argument=depth == 1)
                value = self._to_type(cursor, text, inner)
            children.append((key, value))
        return children

    def _read_container(self, cursor: Cursor, closing: str, schema: ValueSchema, depth: int) -> Any:
        children = self.read_children(cursor, closing, schema, depth + 1)
        _take_tag(cursor, closing)
        types = schema.types()
        if "array" in types or (not types and all(key == "item" for key, _ in children)):
            return [value for _, value in children]
        return dict(children)

    def _to_type(self, cursor: Cursor, text: str, schema: ValueSchema) -> Any:
        types = schema.types()
        if not text.strip() and "string" not in types and types & _CONTAINERS:
            return [] if "array" in types else {}
        return to_schema_type(cursor, text if self._prefix else strip_framing(text), schema)

    def _read_text(self, cursor: Cursor, closing: str, outer: str) -> str | None:
        """Read a value up to its closing tag, which it may also quote. Return None if there is none."""
        text, start = cursor.text, cursor.pos
        opening = closing.replace("</", "<")
        inner = 0  # tags of the same name that the value itself opens
        skip_cdata(cursor)
        while (stop := text.find(closing, cursor.pos)) >= 0:
            cursor.spend_on_text(stop - cursor.pos)
            inner += text.count(opening, cursor.pos, stop) - 1
            cursor.pos = stop + len(closing)
            cursor.skip_space()
            tag_follows = text.startswith(outer, cursor.pos) or cursor.peek(self._opening_or_end)
            if inner < 0 and (tag_follows or cursor.peek(cursor.closer)):
                return text[start:stop]
        cursor.spend_on_text(len(text) - cursor.pos)
        cursor.pos = start
        return None

    def _read_unclosed_text(
        self, cursor: Cursor, closing: str, outer: str, schema: ValueSchema, *, is_argument: bool
    ) -> str:
        """End a value with no closing tag at the next argument or at `outer`, if the call is seen to end."""
        text, start = cursor.text, cursor.pos
        if (end := text.find(outer, start)) >= 0:
            cursor.pos = end + len(outer)
            cursor.skip_space()
            is_whole = cursor.nothing_is_cut() or (self._prefix and self.at_call_end(cursor))
            cursor.spend_on_text((end - start) * len(schema.keys()))
            siblings = [text.find(f"{self._prefix}<{key}>", start, end) for key in schema.keys()]  # noqa: SIM118
            cursor.pos = min((each for each in siblings if each >= 0), default=end)
            value = text[start : cursor.pos]
            if is_whole and not (self._prefix and self._prefix in value):
                cursor.note_repair("missing_closer")
                return value
        elif is_argument and cursor.stop and cursor.take_value_stop(re.compile(re.escape(closing)), [outer]):
            return text[start:]
        cursor.pos = start
        raise BrokenText("a value is not closed", cut=True)


class ToolTag(NestedTags):
    """Cline's form: the outer tag is the tool's name. Only the offered tools tell it from other markup."""

    def __init__(self) -> None:
        super().__init__(rf"<({NAME})(?:\s*+(/)>|>(?=\s*+(?:[<{{]|\Z)))")

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        name = lead[1]
        if name not in cursor.tools:
            raise NotACall
        cursor.pos = lead.end()
        closing = f"</{name}>"
        if lead[2]:  # <name/>
            arguments = {}
        elif cursor.peek(OBJECT_AHEAD):
            arguments = self._read_object(cursor, name)
            try:
                _take_call_end(cursor, closing)
            except BrokenText:
                cursor.note_repair("missing_closer")
        else:
            arguments = dict(self.read_children(cursor, closing, tool_schema(cursor, name), 1))
            _take_call_end(cursor, closing)
        cursor.add_call(name, arguments)


def _take_call_end(cursor: Cursor, tag: str) -> None:
    cursor.skip_space()
    if cursor.text.startswith(tag, cursor.pos) or not cursor.take_stop([tag]):
        _take_tag(cursor, tag)


def _take_tag(cursor: Cursor, tag: str) -> None:
    cursor.skip_space()
    if not cursor.text.startswith(tag, cursor.pos):
        raise BrokenText(f"expected {tag}", cut=not cursor.find(re.compile(re.escape(tag))))
    cursor.pos += len(tag)
