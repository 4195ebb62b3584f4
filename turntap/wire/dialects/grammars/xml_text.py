"""Decode the text within tags and attributes: CDATA, entities, and the line breaks around a value."""

import html
import re

from turntap.wire.dialects.cursor import Cursor

ENTITY = re.compile(r"&(?:quot|apos|amp|lt|gt|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
CDATA_OPEN = re.compile(r"\s*+<!\[CDATA\[")
_CDATA_CLOSE = re.compile(r"\]\]>")
_CDATA = re.compile(r"\s*+<!\[CDATA\[(.*)\]\]>\s*+", re.S)


def decode_entities(text: str) -> str:
    return ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


def skip_cdata(cursor: Cursor) -> None:
    """Move past a CDATA section that begins here. No tag within it counts."""
    if cursor.peek(CDATA_OPEN) and (end := cursor.find(_CDATA_CLOSE)):
        cursor.pos = end.end()


def strip_framing(text: str) -> str:
    """Remove CDATA, or the line breaks that set a value off from its tags. Indentation stays."""
    if quoted := _CDATA.fullmatch(text):
        return quoted[1].replace("]]]]><![CDATA[>", "]]>")
    if text.startswith("\r\n"):
        return text[2:].removesuffix("\r\n")
    if text.startswith("\n"):
        inside, newline, last = text[1:].rpartition("\n")
        return inside if newline and not last.strip(" \t") else text[1:]
    return text.removesuffix("\n") if text.count("\n") == 1 else text
