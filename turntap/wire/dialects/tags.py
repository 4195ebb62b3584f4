"""Arguments written as tags around plain text."""

import re
from typing import Any

from turntap.wire.dialects.body import OBJECT_AHEAD, Headed
from turntap.wire.dialects.cursor import NAME, NEVER, SPACE, THE_END, Cursor, NoCall, Unreadable, check_depth
from turntap.wire.dialects.schemas import Schema, spelled, typed
from turntap.wire.types import Json

_CDATA = re.compile(r"\s*+<!\[CDATA\[(.*)\]\]>\s*+", re.S)
_CALL_CLOSER = r"</[\w|]*tool_call\b"  # ends a call that has no end tag of its own
_SAYS_STRING = re.compile(r'string="true"|type="string"|arg_type>string<')
_SAYS_OTHER = re.compile(r'string="false"|type="\w+"|arg_type>')


def _unframed(text: str) -> str:
    """Less the line breaks that set a value off from its tags. Indentation is the value's own."""
    if quoted := _CDATA.fullmatch(text):
        return quoted[1]
    if text.startswith("\r\n"):
        return text[2:].removesuffix("\r\n")
    if text.startswith("\n"):
        inside, newline, last = text[1:].rpartition("\n")
        return inside if newline and not last.strip(" \t") else text[1:]
    return text.removesuffix("\n") if text.count("\n") == 1 else text


class Pairs(Headed):
    """`pair` captures a key, and the value runs to `pair_end`. `verbatim`: it keeps its line breaks."""

    def __init__(
        self,
        head: str,
        end: str,
        pair: str,
        pair_end: str,
        *,
        mark: str = "",
        joint: str = "",
        verbatim: bool = False,
    ) -> None:
        super().__init__(head, end, mark=mark, joint=joint)
        self._pair = re.compile(rf"\s*+{pair}")
        self._verbatim = verbatim
        self._tokens = re.compile(
            f"(?=<)(?:(?P<pair>{pair})|(?P<pair_end>{pair_end})|(?P<end>{end or _CALL_CLOSER})"
            f"|(?P<head>{head if mark else '(?!)'}))"
        )

    def arguments(self, cursor: Cursor, name: str) -> Json:
        schema = Schema.of_tool(cursor, name)
        arguments: Json = {}
        while pair := cursor.take(self._pair):
            key = pair[1].strip()
            text = self._text(cursor, schema)
            if not self._verbatim:
                text = _unframed(text)
            if _SAYS_STRING.search(pair[0]):
                arguments[key] = text
            elif _SAYS_OTHER.search(pair[0]):
                arguments[key] = spelled(cursor, text, {"null", "boolean", "number", "array", "object"})
            else:
                arguments[key] = typed(cursor, text, schema.member(key))
        if not (arguments and self._has_stopped(cursor)):
            self.expect_end(cursor)
        return arguments

    def _has_stopped(self, cursor: Cursor) -> bool:
        """A call with no end tag of its own ends in a marker that a server may strip as a stop token."""
        return cursor.ended and self.end is NEVER and bool(cursor.sees(THE_END))

    def _ends_value(self, cursor: Cursor) -> bool:
        return bool(cursor.sees(self._pair)) or self.at_end(cursor) or self._has_stopped(cursor)

    def _text(self, cursor: Cursor, schema: Schema) -> str:
        """A value may hold these same tags, even a whole call, or may lack its closing tag."""
        text, start = cursor.text, cursor.pos
        call_end = None  # where the value stops if its closing tag never comes
        quoted = 0  # the open pairs of a call that the value quotes
        quoting = False
        while token := cursor.find(self._tokens):
            cursor.spend(3)
            cursor.pos = token.end()
            kind = token.lastgroup
            if kind == "pair_end" and not quoted and self._ends_value(cursor):
                return text[start : token.start()]
            if kind == "head" and call_end:
                break
            if kind == "pair" and not quoting and (call_end or _starts_argument(token, schema)):
                call_end = call_end or token
                break
            if kind == "end":
                call_end = call_end or (None if quoting else token)
            elif kind == "head" or (kind == "pair_end" and quoted):
                quoted -= kind == "pair_end"
                quoting = True
                quoted += bool(cursor.sees(self._pair))
            elif kind == "pair_end":
                call_end = None
        return _unclosed(cursor, start, call_end, more=token is not None)


def _unclosed(cursor: Cursor, start: int, stop: re.Match[str] | None, more: bool) -> str:
    """A value with no closing tag ends at `stop`, if another argument, call or closer shows that it does."""
    if stop and not more:
        cursor.pos = stop.end()
        cursor.take(SPACE)
        more = bool(cursor.sees(cursor.closer))
    if not (stop and more):
        cursor.pos = start
        raise Unreadable("a value is not closed", cut=True)
    cursor.mend("missing_closer")
    cursor.pos = stop.start()
    return cursor.text[start : cursor.pos]


def _starts_argument(pair: re.Match[str], schema: Schema) -> bool:
    keys = schema.keys()
    return pair[2] in keys if keys else pair.string[pair.start() - 1] == "\n"


class Nested(Headed):
    """Each argument is a tag named after its key, and may hold more. `prefix` stands before every tag."""

    def __init__(self, head: str, end: str = "", *, mark: str = "", prefix: str = "") -> None:
        super().__init__(head, end, mark=mark)
        self._prefix = prefix
        self._child = re.compile(rf"\s*+{re.escape(prefix)}<([\w$][\w$.-]{{0,127}}+)>")
        self._any_tag = re.compile(rf"\s*+(?:{re.escape(prefix)}<|\Z)")

    def arguments(self, cursor: Cursor, name: str) -> Json:
        arguments = dict(self.children(cursor, Schema.of_tool(cursor, name), 1))
        self.expect_end(cursor)
        return arguments

    def children(self, cursor: Cursor, schema: Schema, depth: int) -> list[tuple[str, Any]]:
        check_depth(depth)
        listed = "array" in schema.kinds()
        children = []
        while child := cursor.take(self._child):
            cursor.spend(10)
            inner = schema.item() if listed else schema.member(child[1])
            children.append((child[1], self._value(cursor, f"{self._prefix}</{child[1]}>", inner, depth)))
        return children

    def _value(self, cursor: Cursor, closing: str, schema: Schema, depth: int) -> Any:
        kinds = schema.kinds()
        if cursor.sees(self._child) and (self._prefix or kinds & {"array", "object"}):
            children = self.children(cursor, schema, depth + 1)
            _take_tag(cursor, closing)
            if "array" in kinds or (not kinds and all(key == "item" for key, _ in children)):
                return [value for _, value in children]
            return dict(children)
        text = self._text(cursor, closing)
        if not text.strip() and "string" not in kinds and kinds & {"array", "object"}:
            return [] if "array" in kinds else {}
        return typed(cursor, text if self._prefix else _unframed(text), schema)

    def _text(self, cursor: Cursor, closing: str) -> str:
        text, start = cursor.text, cursor.pos
        opening = closing.replace("</", "<")
        inner = 0  # tags of the same name that the value itself opens
        while (stop := text.find(closing, cursor.pos)) >= 0:
            cursor.looked_at(stop - cursor.pos)
            inner += text.count(opening, cursor.pos, stop) - 1
            cursor.pos = stop + len(closing)
            if inner < 0 and cursor.sees(self._any_tag):
                return text[start:stop]
        cursor.looked_at(len(text) - cursor.pos)
        raise Unreadable("a value is not closed", cut=True)


class ToolTag(Nested):
    """Cline's form: the outer tag is the tool's name. Only the offered tools tell it from other markup."""

    def __init__(self) -> None:
        super().__init__(rf"<({NAME})(?:\s*+(/)>|>(?=\s*+(?:[<{{]|\Z)))")

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        name = lead[1]
        if name not in cursor.tools:
            raise NoCall
        cursor.pos = lead.end()
        closing = f"</{name}>"
        if lead[2]:
            cursor.add(name, {})
        elif cursor.sees(OBJECT_AHEAD):
            arguments = self._object(cursor, name)
            try:
                _take_tag(cursor, closing)
            except Unreadable:
                cursor.mend("missing_closer")
            cursor.add(name, arguments)
        else:
            arguments = dict(self.children(cursor, Schema.of_tool(cursor, name), 1))
            _take_tag(cursor, closing)
            cursor.add(name, arguments)


def _take_tag(cursor: Cursor, tag: str) -> None:
    cursor.take(SPACE)
    if not cursor.text.startswith(tag, cursor.pos):
        raise Unreadable(f"expected {tag}", cut=not cursor.find(re.compile(re.escape(tag))))
    cursor.pos += len(tag)
