"""Calls written as the attributes of one tag."""

import re
from contextlib import suppress
from typing import Any

from turntap.wire.dialects.cursor import BrokenText, Cursor, NotACall
from turntap.wire.dialects.grammars.base import Grammar
from turntap.wire.dialects.grammars.xml_text import ENTITY, decode_entities
from turntap.wire.dialects.literals import QUOTE, Syntax, parse_nested, read_string, read_value
from turntap.wire.dialects.schema_types import describes_arguments, to_schema_type, tool_schema
from turntap.wire.types import Json

CALL_TAGS = ("tool_call", "tool-call", "tool_use", "function_call", "function-call")
_PLAIN_TAGS = ("function", "tool")  # other XML has these too
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "input")

_ATTRIBUTE = re.compile(r"""\s++([\w.-]{1,128}+)\s*+=\s*+(?=["'{])""")
_UNESCAPED_OBJECT = re.compile(r"""(["']?)(?=\s*+\{\s*+["'}])""")
_TAG_END = re.compile(r"\s*+>")
_QUOTES = {quote: re.compile(quote) for quote in "\"'"}
_BACKSLASHED_OBJECT = re.compile(r"""(["'])\s*+\{\s*+\\\1""")
_XML_TEXT = {  # an attribute that is escaped as XML requires, and has something to decode
    quote: re.compile(rf"{quote}((?:[^{quote}<&]*+{ENTITY.pattern})++[^{quote}<&]*+){quote}(?=[\s/>])")
    for quote in _QUOTES
}
# A quote after a backslash ends an attribute only if the tag goes on, as after a Windows path.
_ATTRIBUTE_ENDS = {
    quote: re.compile(rf"(?<!\\){quote}|{quote}(?=\s*+/>|\s*+>\s*+</|\s++[\w.-]{{1,128}}+={quote})")
    for quote in _QUOTES
}


class TagAttributes(Grammar):
    """A call as one tag's attributes: `<tool_call name="f" arguments='{"a": 1}'/>`."""

    cues = tuple(f"<{tag} {key}=" for tag in CALL_TAGS + _PLAIN_TAGS for key in ("name", "id"))
    lead = re.compile(rf"<({'|'.join(CALL_TAGS + _PLAIN_TAGS)})(?= (?:name|id)=)")

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        cursor.pos = lead.end()
        is_marked = lead[1] in CALL_TAGS or cursor.marked
        attributes: Json = {}
        try:
            while attribute := cursor.take(_ATTRIBUTE):
                cursor.spend(10)
                key = attribute[1]
                attributes[key] = ""  # so that the key shows even if its value is broken
                read = _read_attribute_arguments if key in _ARGUMENT_KEYS else _read_attribute_text
                attributes[key] = read(cursor)
            _end_tag(cursor, lead[1])
        except BrokenText as fault:
            has_arguments = not attributes.keys().isdisjoint(_ARGUMENT_KEYS)
            if is_marked or (attributes.get("name") in cursor.tools and (fault.cut or has_arguments)):
                raise
            raise NotACall from None
        name = cursor.resolve_name(attributes.pop("name", ""))
        if not name:
            raise NotACall
        _add_attribute_call(cursor, lead[1], name, attributes, is_marked)


def _end_tag(cursor: Cursor, tag: str) -> None:
    if cursor.take(re.compile(rf"\s*+(?:/>|>\s*+</{tag}>)")) or cursor.take_stop(["/>"]):
        return
    start = cursor.pos
    if not (cursor.take(_TAG_END) and cursor.take_stop([f"</{tag}>"])):
        cursor.pos = start
        raise cursor.expected("the end of the tag")


def _read_attribute_arguments(cursor: Cursor) -> Any:
    """Read an attribute's object. Models seldom escape its quotes, so the object itself shows where it ends."""
    xml_text = _XML_TEXT.get(cursor.text[cursor.pos])
    if xml_text and (escaped := cursor.peek(xml_text)):
        with suppress(BrokenText):
            if isinstance(arguments := parse_nested(cursor, decode_entities(escaped[1])), dict):
                cursor.pos = escaped.end()
                return arguments
    if opening := cursor.take(_UNESCAPED_OBJECT):
        arguments = read_value(cursor)
        if opening[1] and not cursor.take(_QUOTES[opening[1]]):
            raise cursor.expected("a closing quote")
        return arguments
    if cursor.peek(_BACKSLASHED_OBJECT) and (quote := cursor.peek(QUOTE)):
        text = read_string(cursor, quote, Syntax.PYTHON)
    else:
        text = _read_attribute_text(cursor)
    with suppress(BrokenText):
        if isinstance(arguments := parse_nested(cursor, text), dict):
            return arguments
    return text


def _read_attribute_text(cursor: Cursor) -> str:
    quote = cursor.text[cursor.pos]
    if quote not in _QUOTES:
        raise cursor.expected("a quote")
    start = cursor.pos = cursor.pos + 1
    end = cursor.find(_ATTRIBUTE_ENDS[quote])
    if not end:
        raise BrokenText("an attribute is not closed", cut=True)
    cursor.pos = end.end()
    return decode_entities(cursor.text[start : end.start()].replace(f"\\{quote}", quote))


def _add_attribute_call(cursor: Cursor, tag: str, name: str, attributes: Json, is_marked: bool) -> None:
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
        # `<tool name="f"/>` may be a list's item.
        takes_none = tag == "function" and not schema.required_keys()
        fits = name in cursor.tools and flat.keys() <= set(keys) and bool(flat or not keys or takes_none)
        if not (is_marked or fits):
            raise NotACall
        if flat:
            cursor.note_repair("flat_arguments")
        arguments = {key: to_schema_type(cursor, text, schema.member(key)) for key, text in flat.items()}
        cursor.add_call(name, arguments)
