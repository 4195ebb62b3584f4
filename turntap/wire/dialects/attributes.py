"""A call written as one tag's attributes: `<tool_call name="f" arguments='{"a": 1}'/>`."""

import html
import re
from contextlib import suppress
from typing import Any

from turntap.wire.dialects.body import Body
from turntap.wire.dialects.cursor import Cursor, NoCall, Unreadable
from turntap.wire.dialects.schemas import Schema, describes_arguments, typed
from turntap.wire.dialects.strings import QUOTE, Syntax, read_string
from turntap.wire.dialects.values import parse, read_value
from turntap.wire.types import Json

CALL_TAGS = ("tool_call", "tool-call", "tool_use", "function_call", "function-call")
_PLAIN_TAGS = ("function", "tool")  # other XML has these too
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "input")

_ATTRIBUTE = re.compile(r"""\s++([\w.-]{1,128}+)\s*+=\s*+(?=["'{])""")
_UNESCAPED_OBJECT = re.compile(r"""(["']?)(?=\s*+\{\s*+["'}])""")
_QUOTES = {quote: re.compile(quote) for quote in "\"'"}
_ENTITY = re.compile(r"&(?:quot|apos|amp|lt|gt|#\d{1,7}|#x[0-9a-fA-F]{1,6});")


class Attributes(Body):
    cues = tuple(f"<{tag} {key}=" for tag in CALL_TAGS + _PLAIN_TAGS for key in ("name", "id"))
    lead = re.compile(rf"<({'|'.join(CALL_TAGS + _PLAIN_TAGS)})(?= (?:name|id)=)")

    def read(self, cursor: Cursor, lead: re.Match[str]) -> None:
        cursor.pos = lead.end()
        found: Json = {}
        try:
            _read_attributes(cursor, found)
            if not cursor.take(re.compile(rf"\s*+(?:/>|>\s*+</{lead[1]}>)")):
                raise cursor.expected("the end of the tag")
        except Unreadable as fault:
            begun = found.get("name") in cursor.tools and (
                fault.cut or not found.keys().isdisjoint(_ARGUMENT_KEYS)
            )
            if begun or lead[1] in CALL_TAGS:
                raise
            raise NoCall from None
        if not (name := cursor.tool_name(found.pop("name", ""))):
            raise NoCall
        _add(cursor, name, found, vouched=lead[1] in CALL_TAGS)


def _read_attributes(cursor: Cursor, found: Json) -> None:
    """Fills `found` as it goes, so that a fault leaves what came before it."""
    while attribute := cursor.take(_ATTRIBUTE):
        cursor.spend(10)
        key = attribute[1]
        found[key] = ""
        found[key] = _arguments(cursor) if key in _ARGUMENT_KEYS else _text(cursor)


def _arguments(cursor: Cursor) -> Any:
    """Models seldom escape the quotes within, so the object itself shows where it ends."""
    if opening := cursor.take(_UNESCAPED_OBJECT):
        arguments = read_value(cursor)
        if opening[1] and not cursor.take(_QUOTES[opening[1]]):
            raise cursor.expected("a closing quote")
        return arguments
    if cursor.text.startswith('{\\"', cursor.pos + 1) and (quote := cursor.sees(QUOTE)):
        text = read_string(cursor, quote, Syntax.PYTHON)
    else:
        text = _text(cursor)
    with suppress(Unreadable):
        if isinstance(arguments := parse(cursor, text), dict):
            return arguments
    return text


def _text(cursor: Cursor) -> str:
    if not (quote := _QUOTES.get(cursor.text[cursor.pos])):
        raise cursor.expected("a quote")
    start = cursor.pos = cursor.pos + 1
    if not (end := cursor.find(quote)):
        raise Unreadable("an attribute is not closed", cut=True)
    cursor.pos = end.end()
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), cursor.text[start : end.start()])


def _add(cursor: Cursor, name: str, attributes: Json, vouched: bool) -> None:
    schema = Schema.of_tool(cursor, name)
    keys = schema.keys()
    holder = next((key for key in _ARGUMENT_KEYS if key in attributes), None)
    if holder and isinstance(written := attributes[holder], dict):
        if not vouched and describes_arguments(written):
            raise NoCall
        return cursor.add(name, written)
    if holder and holder not in keys:
        if not vouched:
            raise NoCall
        return cursor.add(name, None, written) if written.strip() else cursor.add(name, {})
    flat = {key: text for key, text in attributes.items() if key in keys or key not in ("id", "type")}
    fits = name in cursor.tools and flat.keys() <= set(keys) and bool(flat or not keys)
    if not (vouched or fits):
        raise NoCall
    if flat:
        cursor.mend("flat_arguments")
    return cursor.add(name, {key: typed(cursor, text, schema.member(key)) for key, text in flat.items()})
