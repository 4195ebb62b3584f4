"""Calls written as XML-like tags, with the arguments in inner tags or in attributes."""

import html
import re
from contextlib import suppress
from typing import Any

from turntap.wire.dialects.cursor import NAME, NEVER, BrokenText, Cursor, NotACall
from turntap.wire.dialects.grammars.base import OBJECT_AHEAD, Grammar, NameFirst
from turntap.wire.dialects.literals import QUOTE, Syntax, parse_nested, read_string, read_value
from turntap.wire.dialects.schema_types import (
    ValueSchema,
    describes_arguments,
    parse_if_allowed,
    to_schema_type,
    tool_schema,
)
from turntap.wire.types import Json

_CDATA = re.compile(r"\s*+<!\[CDATA\[(.*)\]\]>\s*+", re.S)
_CALL_CLOSER = r"</[\w|]*tool_call\b"  # ends a call that has no end tag of its own
_OTHER_TYPES = {"null", "boolean", "number", "array", "object"}
_SAYS_STRING = re.compile(r'string="true"|type="string"|arg_type>string<')
_SAYS_OTHER = re.compile(r'string="false"|type="\w+"|arg_type>')

CALL_TAGS = ("tool_call", "tool-call", "tool_use", "function_call", "function-call")
_PLAIN_TAGS = ("function", "tool")  # other XML has these too
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "input")

_ATTRIBUTE = re.compile(r"""\s++([\w.-]{1,128}+)\s*+=\s*+(?=["'{])""")
_UNESCAPED_OBJECT = re.compile(r"""(["']?)(?=\s*+\{\s*+["'}])""")
_QUOTES = {quote: re.compile(quote) for quote in "\"'"}
_ENTITY = re.compile(r"&(?:quot|apos|amp|lt|gt|#\d{1,7}|#x[0-9a-fA-F]{1,6});")


def _strip_framing(text: str) -> str:
    """Remove CDATA, or the line breaks that set a value off from its tags. Indentation stays."""
    if quoted := _CDATA.fullmatch(text):
        return quoted[1]
    if text.startswith("\r\n"):
        return text[2:].removesuffix("\r\n")
    if text.startswith("\n"):
        inside, newline, last = text[1:].rpartition("\n")
        return inside if newline and not last.strip(" \t") else text[1:]
    return text.removesuffix("\n") if text.count("\n") == 1 else text


class KeyValueTags(NameFirst):
    """Arguments as tags: `pair` captures a key, and the value runs to `pair_end`. `verbatim` keeps line breaks."""

    def __init__(self, head: str, end: str, pair: str, pair_end: str, mark: str = "", verbatim: bool = False):
        super().__init__(head, end, mark=mark)
        self._pair = re.compile(rf"\s*+{pair}")
        self._verbatim = verbatim
        self._tokens = re.compile(
            f"(?=<)(?:(?P<pair>{pair})|(?P<pair_end>{pair_end})|(?P<end>{end or _CALL_CLOSER})"
            f"|(?P<head>{head if mark else '(?!)'}))"
        )

    def read_other_arguments(self, cursor: Cursor, name: str) -> Json:
        schema = tool_schema(cursor, name)
        arguments: Json = {}
        while pair := cursor.take(self._pair):
            key = pair[1].strip()
            text = self._read_text(cursor, schema)
            if not self._verbatim:
                text = _strip_framing(text)
            if _SAYS_STRING.search(pair[0]):
                arguments[key] = text
            elif _SAYS_OTHER.search(pair[0]):
                arguments[key] = parse_if_allowed(cursor, text, _OTHER_TYPES)
            else:
                arguments[key] = to_schema_type(cursor, text, schema.member(key))
        if not (arguments and self._has_stopped(cursor)):
            self.expect_end(cursor)
        return arguments

    def _has_stopped(self, cursor: Cursor) -> bool:
        """Whether a call with no end tag is whole at the text's end: a server may strip its closer as a stop token."""
        return cursor.ended and self.end is NEVER and cursor.is_at_end()

    def _ends_value(self, cursor: Cursor) -> bool:
        return bool(cursor.peek(self._pair)) or self.at_call_end(cursor) or self._has_stopped(cursor)

    def _read_text(self, cursor: Cursor, schema: ValueSchema) -> str:
        """Read a value, which may hold these same tags, even a whole call, or may lack its closing tag."""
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
                quoting = True
                quoted += int(bool(cursor.peek(self._pair))) - int(kind == "pair_end")
            elif kind == "pair_end":
                call_end = None
        return _read_unclosed_value(cursor, start, call_end, more=token is not None)


def _read_unclosed_value(cursor: Cursor, start: int, stop: re.Match[str] | None, more: bool) -> str:
    """End a value that has no closing tag at `stop`, if another argument, call or closer follows."""
    if stop and not more:
        cursor.pos = stop.end()
        cursor.skip_space()
        more = bool(cursor.peek(cursor.closer))
    if not (stop and more):
        cursor.pos = start
        raise BrokenText("a value is not closed", cut=True)
    cursor.note_repair("missing_closer")
    cursor.pos = stop.start()
    return cursor.text[start : cursor.pos]


def _starts_argument(pair: re.Match[str], schema: ValueSchema) -> bool:
    keys, written_key = schema.keys(), pair[2]
    return written_key in keys if keys else pair.string[pair.start() - 1] == "\n"


class NestedTags(NameFirst):
    """Arguments as tags named after their keys, which may nest. `prefix` stands before every tag."""

    def __init__(self, head: str, end: str = "", mark: str = "", prefix: str = "") -> None:
        super().__init__(head, end, mark=mark)
        self._prefix = prefix
        self._child = re.compile(rf"\s*+{re.escape(prefix)}<([\w$][\w$.-]{{0,127}}+)>")
        self._any_tag = re.compile(rf"\s*+(?:{re.escape(prefix)}<|\Z)")

    def read_other_arguments(self, cursor: Cursor, name: str) -> Json:
        arguments = dict(self.read_children(cursor, tool_schema(cursor, name), 1))
        self.expect_end(cursor)
        return arguments

    def read_children(self, cursor: Cursor, schema: ValueSchema, depth: int) -> list[tuple[str, Any]]:
        cursor.check_depth(depth)
        listed = "array" in schema.types()
        children = []
        while child := cursor.take(self._child):
            cursor.spend(10)
            key = child[1]
            inner = schema.item() if listed else schema.member(key)
            children.append((key, self._read_value(cursor, f"{self._prefix}</{key}>", inner, depth)))
        return children

    def _read_value(self, cursor: Cursor, closing: str, schema: ValueSchema, depth: int) -> Any:
        types = schema.types()
        if cursor.peek(self._child) and (self._prefix or types & {"array", "object"}):
            children = self.read_children(cursor, schema, depth + 1)
            _take_tag(cursor, closing)
            if "array" in types or (not types and all(key == "item" for key, _ in children)):
                return [value for _, value in children]
            return dict(children)
        text = self._read_text(cursor, closing)
        if not text.strip() and "string" not in types and types & {"array", "object"}:
            return [] if "array" in types else {}
        return to_schema_type(cursor, text if self._prefix else _strip_framing(text), schema)

    def _read_text(self, cursor: Cursor, closing: str) -> str:
        text, start = cursor.text, cursor.pos
        opening = closing.replace("</", "<")
        inner = 0  # tags of the same name that the value itself opens
        while (stop := text.find(closing, cursor.pos)) >= 0:
            cursor.spend_on_text(stop - cursor.pos)
            inner += text.count(opening, cursor.pos, stop) - 1
            cursor.pos = stop + len(closing)
            if inner < 0 and cursor.peek(self._any_tag):
                return text[start:stop]
        cursor.spend_on_text(len(text) - cursor.pos)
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
                _take_tag(cursor, closing)
            except BrokenText:
                cursor.note_repair("missing_closer")
        else:
            arguments = dict(self.read_children(cursor, tool_schema(cursor, name), 1))
            _take_tag(cursor, closing)
        cursor.add_call(name, arguments)


def _take_tag(cursor: Cursor, tag: str) -> None:
    cursor.skip_space()
    if not cursor.text.startswith(tag, cursor.pos):
        raise BrokenText(f"expected {tag}", cut=not cursor.find(re.compile(re.escape(tag))))
    cursor.pos += len(tag)


class TagAttributes(Grammar):
    """A call as one tag's attributes: `<tool_call name="f" arguments='{"a": 1}'/>`."""

    cues = tuple(f"<{tag} {key}=" for tag in CALL_TAGS + _PLAIN_TAGS for key in ("name", "id"))
    lead = re.compile(rf"<({'|'.join(CALL_TAGS + _PLAIN_TAGS)})(?= (?:name|id)=)")

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        cursor.pos = lead.end()
        is_marked = lead[1] in CALL_TAGS
        attributes: Json = {}
        try:
            while attribute := cursor.take(_ATTRIBUTE):
                cursor.spend(10)
                key = attribute[1]
                attributes[key] = ""  # so that the key shows even if its value is broken
                read = _read_attribute_arguments if key in _ARGUMENT_KEYS else _read_attribute_text
                attributes[key] = read(cursor)
            if not cursor.take(re.compile(rf"\s*+(?:/>|>\s*+</{lead[1]}>)")):
                raise cursor.expected("the end of the tag")
        except BrokenText as fault:
            has_arguments = not attributes.keys().isdisjoint(_ARGUMENT_KEYS)
            if is_marked or (attributes.get("name") in cursor.tools and (fault.cut or has_arguments)):
                raise
            raise NotACall from None
        name = cursor.resolve_name(attributes.pop("name", ""))
        if not name:
            raise NotACall
        _add_attribute_call(cursor, name, attributes, is_marked)


def _read_attribute_arguments(cursor: Cursor) -> Any:
    """Read an attribute's object. Models seldom escape its quotes, so the object itself shows where it ends."""
    if opening := cursor.take(_UNESCAPED_OBJECT):
        arguments = read_value(cursor)
        if opening[1] and not cursor.take(_QUOTES[opening[1]]):
            raise cursor.expected("a closing quote")
        return arguments
    if cursor.text.startswith('{\\"', cursor.pos + 1) and (quote := cursor.peek(QUOTE)):
        text = read_string(cursor, quote, Syntax.PYTHON)
    else:
        text = _read_attribute_text(cursor)
    with suppress(BrokenText):
        if isinstance(arguments := parse_nested(cursor, text), dict):
            return arguments
    return text


def _read_attribute_text(cursor: Cursor) -> str:
    quote = _QUOTES.get(cursor.text[cursor.pos])
    if not quote:
        raise cursor.expected("a quote")
    start = cursor.pos = cursor.pos + 1
    end = cursor.find(quote)
    if not end:
        raise BrokenText("an attribute is not closed", cut=True)
    cursor.pos = end.end()
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), cursor.text[start : end.start()])


def _add_attribute_call(cursor: Cursor, name: str, attributes: Json, is_marked: bool) -> None:
    schema = tool_schema(cursor, name)
    keys = schema.keys()
    arguments_key = next((key for key in _ARGUMENT_KEYS if key in attributes), None)
    written = attributes[arguments_key] if arguments_key else ""
    if isinstance(written, dict):
        if not is_marked and describes_arguments(written):
            raise NotACall
        cursor.add_call(name, written)
    elif arguments_key and arguments_key not in keys:
        if not is_marked:
            raise NotACall
        if written.strip():
            cursor.add_call(name, None, written)
        else:
            cursor.add_call(name, {})
    else:
        flat = {key: text for key, text in attributes.items() if key in keys or key not in ("id", "type")}
        fits = name in cursor.tools and flat.keys() <= set(keys) and bool(flat or not keys)
        if not (is_marked or fits):
            raise NotACall
        if flat:
            cursor.note_repair("flat_arguments")
        arguments = {key: to_schema_type(cursor, text, schema.member(key)) for key, text in flat.items()}
        cursor.add_call(name, arguments)
