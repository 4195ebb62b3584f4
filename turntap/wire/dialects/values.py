"""One reader for JSON, Python and Gemma values. It mends slips, tags each, and never supplies a value."""

import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import orjson

from turntap.wire.dialects.cursor import FENCE_CLOSE, SPACE, THE_END, Cursor, TooBig, Unreadable, check_depth
from turntap.wire.dialects.strings import QUOTE, Syntax, Untyped, read_string
from turntap.wire.types import Json

# Finds where shallow, well-formed JSON ends, so that orjson can read it. All else goes token by token.
_FLAT = r'"(?:[^"\\]++|\\.)*+"|[\s,:0-9.+Eaeflnrstu-]++'
_PLAIN_JSON = re.compile(reduce(lambda inner, _: rf"[\[{{](?:{_FLAT}|{inner})*+[\]}}]", range(8), "(?!)"))

_GAP = re.compile(r"\s*+((?:(?://|#)[^\n]*+\s*+|/\*[^*]*+\*/\s*+)++)?")
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9_]*+)(\.[0-9]*+)?|(\.[0-9]++))([eE][-+]?[0-9]++)?(?![\w.])")
_WORD = re.compile(r"(?:true|false|null|True|False|None)\b")
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_BARE_KEY = re.compile(r"[\w$@.-]++")
_GEMMA_KEY = re.compile(r"[^:,{}\[\]<\n]{1,200}+(?=:)")
_GEMMA_BARE = re.compile(r"[^,{}\[\]<\"']++(?=[,}\]])")
_COLON = re.compile(r"\s*+:")
_NEXT_ITEM = re.compile(r"""["'{]|\w++\s*+[:=(]""")
_BRACKETS = {"[": "]", "(": ")"}


def read_value(cursor: Cursor, syntax: Syntax = Syntax.JSON) -> Any:
    cursor.take(SPACE)
    if plain := cursor.sees(_PLAIN_JSON):
        try:
            value = orjson.loads(plain[0])
        except orjson.JSONDecodeError:
            pass
        else:
            cursor.pos = plain.end()
            return value
    return read_literal(cursor, syntax, 1)


def value_at(text: str, start: int) -> tuple[Any, int]:
    """The JSON or Python value that begins at `start`, or None, and how far reading went."""
    cursor = Cursor(text, {})
    cursor.pos = start
    try:
        return read_value(cursor), cursor.pos
    except Unreadable:
        return None, cursor.pos
    except TooBig:
        return None, len(text)


def parse(cursor: Cursor, text: str, read: Callable[[Cursor], Any] = read_value) -> Any:
    """Reads `text`, a string found under `cursor`, as one whole value."""
    inner = Cursor(text, cursor.tools)
    inner.steps = cursor.steps
    try:
        value = read(inner)
    finally:
        cursor.steps = inner.steps
    if not inner.sees(THE_END):
        raise Unreadable("text follows the value")
    for repair in inner.repairs:
        cursor.mend(repair)
    return value


def read_literal(cursor: Cursor, syntax: Syntax, depth: int) -> Any:
    cursor.spend(3)
    first = peek(cursor)
    if first == "{" or first in _BRACKETS:
        check_depth(depth)
        cursor.pos += 1
        return _object(cursor, syntax, depth) if first == "{" else _list(cursor, syntax, depth, first)
    if opening := cursor.sees(QUOTE):
        text = read_string(cursor, opening, syntax)
        return _joined(cursor, text) if syntax is Syntax.PYTHON else text
    if syntax is Syntax.GEMMA and (bare := cursor.sees(_GEMMA_BARE)):
        written = bare[0].strip()
        if not _NUMBER.fullmatch(written) and written not in _WORDS:
            cursor.pos = bare.end()
            cursor.mend("unquoted_string")
            return Untyped(written)
    if word := cursor.take(_WORD):
        if word[0].islower() == (syntax is Syntax.PYTHON):
            cursor.mend("json_literals" if syntax is Syntax.PYTHON else "python_literals")
        return _WORDS[word[0]]
    return _number(cursor)


def peek(cursor: Cursor) -> str:
    """Moves past space and comments, and gives the next character."""
    gap = cursor.take(_GAP)
    if gap and gap[1]:
        cursor.mend("comments")
    return cursor.text[cursor.pos : cursor.pos + 1]


def has_more(cursor: Cursor, closing: str, first: bool, outermost: bool = False) -> bool:
    """Moves to the next item within brackets, or past the closing one."""
    ahead = peek(cursor)
    comma = ahead == "," and not first
    if comma:
        cursor.pos += 1
        ahead = peek(cursor)
    if ahead == closing:
        if comma:
            cursor.mend("trailing_comma")
        cursor.pos += 1
        return False
    if first or comma:
        return True
    if outermost and (cursor.sees(cursor.closer) or cursor.sees(FENCE_CLOSE)):
        cursor.mend("missing_bracket")
        return False
    if not cursor.sees(_NEXT_ITEM):
        raise cursor.expected(f"a comma or {closing}")
    cursor.mend("missing_comma")
    return True


def _object(cursor: Cursor, syntax: Syntax, depth: int) -> Any:
    if peek(cursor) == "{":  # Qwen2.5's first chat template showed its example so
        inner = read_literal(cursor, syntax, depth + 1)
        cursor.mend("doubled_braces")
        cursor.pos += peek(cursor) == "}"
        return inner
    members: Json = {}
    while has_more(cursor, "}", not members, depth == 1):
        key = _key(cursor, syntax)
        if not cursor.take(_COLON):
            raise cursor.expected("a colon")
        members[key] = read_literal(cursor, syntax, depth + 1)
    return members


def _key(cursor: Cursor, syntax: Syntax) -> str:
    cursor.spend(3)
    if opening := cursor.sees(QUOTE):
        return str(read_string(cursor, opening, syntax, is_key=True))
    if not (bare := cursor.take(_GEMMA_KEY if syntax is Syntax.GEMMA else _BARE_KEY)):
        raise cursor.expected("a key")
    if syntax is not Syntax.GEMMA:
        cursor.mend("unquoted_keys")
    return bare[0].strip()


def _list(cursor: Cursor, syntax: Syntax, depth: int, bracket: str) -> Any:
    items: list[Any] = []
    comma = False
    try:
        while has_more(cursor, _BRACKETS[bracket], not items, depth == 1):
            items.append(read_literal(cursor, syntax, depth + 1))
            comma = bracket == "(" and peek(cursor) == ","
    except Unreadable as fault:
        fault.items = items
        raise
    if bracket == "(" and syntax is not Syntax.PYTHON:
        cursor.mend("python_literals")
    return items[0] if bracket == "(" and len(items) == 1 and not comma else items


def _joined(cursor: Cursor, first: str) -> str:
    """Python joins strings that stand side by side."""
    parts = [first]
    while peek(cursor) and (opening := cursor.sees(QUOTE)):
        cursor.spend(3)
        parts.append(read_string(cursor, opening, Syntax.PYTHON))
    return "".join(parts)


def _number(cursor: Cursor) -> int | float:
    if not (found := cursor.take(_NUMBER)):
        raise cursor.expected("a value")
    digits = found[0].replace("_", "")
    if not found.lastindex and len(digits) <= 20 and -(2**63) <= int(digits) < 2**64:
        return int(digits)
    if math.isinf(number := float(digits)):
        raise Unreadable("a number is out of range")
    return number
