"""Read a JSON, Python or Gemma value as models write it. Each slip is noted as a repair; no value is invented."""

import math
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import reduce
from typing import Any

import orjson

from turntap.wire.dialects.cursor import FENCE_CLOSE, BrokenText, Cursor, LimitExceeded
from turntap.wire.exact_numbers import read_number
from turntap.wire.json_values import fix_surrogates, parse_strict_json
from turntap.wire.types import Json

# Finds where shallow, well-formed JSON ends, so that orjson can read it.
# It goes from quote to quote, which is several times quicker than stopping at each escape. A quote after more than
# 16 backslashes ends a string too soon: orjson then refuses the text, and it is read token by token.
_ESCAPED_QUOTE = "|".join(rf'(?<=[^\\]\\{{{count}}})"' for count in range(1, 16, 2))
_FLAT = rf'"[^"]*+(?:(?<=\\)(?:{_ESCAPED_QUOTE})[^"]*+)*+"|[\s,:0-9.+Eaeflnrstu-]++'
_PLAIN_JSON = re.compile(reduce(lambda inner, _: rf"[\[{{](?:{_FLAT}|{inner})*+[\]}}]", range(8), "(?!)"))

_GAP = re.compile(r"\s*+((?:(?://|#)[^\n]*+\s*+|/\*[^*]*+\*/\s*+)++)?")
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9_]*+)(\.[0-9]*+)?|(\.[0-9]++))([eE][-+]?[0-9]++)?(?![\w.])")
_BARE_POINT = re.compile(r"(?<![0-9])(\.)|\.(?![0-9])")  # JSON needs a digit on each side
_WORD = re.compile(r"(?:true|false|null|True|False|None)\b")
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_BARE_KEY = re.compile(r"[\w$@.-]++")
_GEMMA_KEY = re.compile(r"[^:,{}\[\]<\n]{1,200}+(?=:)")
_GEMMA_BARE = re.compile(r"[^,{}\[\]<\"']++(?=[,}\]])")
_COLON = re.compile(r"\s*+:")
_NEXT_ITEM = re.compile(r"""["'{]|\w++\s*+[:=(]""")
_BRACKETS = {"[": "]", "(": ")"}

QUOTE = re.compile(r"""([rRuU]?)("{3}|'{3}|["'“])|<\|"\|>|<escape>""")
_STRING_TEXT = r'(?:[^"\\]++|\\.)*+'
_STRING_BODIES = {
    '"': re.compile(f'({_STRING_TEXT})"', re.S),
    "'": re.compile(r"((?:[^'\\]++|\\.)*+)'", re.S),
    "“": re.compile(r"((?:[^”\\]++|\\.)*+)”", re.S),
    '"""': re.compile(r'((?:[^"\\]++|\\.|"(?!""))*+)"""', re.S),
    "'''": re.compile(r"((?:[^'\\]++|\\.|'(?!''))*+)'''", re.S),
    '<|"|>': re.compile(r'(.*?)<\|"\|>', re.S),
    "<escape>": re.compile(r"(.*?)<escape>", re.S),
}
_ENDS_STRING = r'(?:\s*+(?:[,:}\]<`]|//|/\*|\Z)|\s++"[^"\n]{1,80}"\s*:)'
_INNER_QUOTES = re.compile(  # a string with pairs of quotes in it that are not escaped
    rf'({_STRING_TEXT}(?:"(?!{_ENDS_STRING}){_STRING_TEXT}"{_STRING_TEXT}){{1,20}}?)"(?=\s*+[,}}])', re.S
)
_CONTROL = re.compile(r"[\x00-\x1f]")
_JSON_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.S)
_PYTHON_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|x[0-9a-fA-F]{2}|[0-7]{1,3}|.)", re.S)
_JSON_ESCAPES = dict(zip('"\\/bfnrt', '"\\/\b\f\n\r\t', strict=True))
_PYTHON_ESCAPES = dict(zip("\"'\\abfnrtv", "\"'\\\a\b\f\n\r\t\v", strict=True)) | {"\n": ""}
_QUOTE_REPAIRS = {"'": "single_quotes", "“": "curly_quotes", '"""': "triple_quotes", "'''": "triple_quotes"}


class Syntax(Enum):
    """The language in which a dialect writes its values."""

    JSON = "json"
    PYTHON = "python"
    GEMMA = "gemma"


class Untyped(str):
    """Text that only the tool's schema can give a type."""


def read_string(cursor: Cursor, opening: re.Match[str], syntax: Syntax, is_key: bool = False) -> str:
    """Read the string that begins with `opening`, a match of QUOTE."""
    quote = opening[2] or opening[0]
    cursor.pos = opening.end()
    body = cursor.take(_INNER_QUOTES) if quote == '"' and syntax is Syntax.JSON and not is_key else None
    if body:
        cursor.note_repair("unescaped_quotes")
    body = body or cursor.take(_STRING_BODIES[quote])
    if not body:
        cursor.spend_on_text(len(cursor.text) - cursor.pos)
        raise BrokenText("a string is not closed", cut=True)
    text = body[1]
    if quote[0] == "<":
        return Untyped(text) if quote == "<escape>" else text
    if quote in _QUOTE_REPAIRS and (syntax is not Syntax.PYTHON or quote == "“"):
        cursor.note_repair(_QUOTE_REPAIRS[quote])
    if len(quote) == 1 and ("\n" in text if syntax is Syntax.PYTHON else _CONTROL.search(text)):
        cursor.note_repair("raw_newline")
    if "\\" not in text or opening[1] in ("r", "R"):
        return text
    return _unescape(cursor, text, python=syntax is Syntax.PYTHON or quote[0] == "'")


def _unescape(cursor: Cursor, text: str, python: bool) -> str:
    known = _PYTHON_ESCAPES if python else _JSON_ESCAPES

    def replace_escape(escape: re.Match[str]) -> str:
        cursor.spend(1)
        code = escape[1]
        if code in known:
            return known[code]
        if python and code[0] in "01234567":
            return chr(int(code, 8))
        if len(code) > 1:
            return chr(min(int(code[1:], 16), sys.maxunicode))
        if not python:
            cursor.note_repair("bad_escape")
        return "'" if code == "'" else escape[0]

    return fix_surrogates((_PYTHON_ESCAPE if python else _JSON_ESCAPE).sub(replace_escape, text))


def read_value(cursor: Cursor, syntax: Syntax = Syntax.JSON) -> Any:
    """Read one value: with orjson where it is plain JSON, and otherwise token by token."""
    cursor.skip_space()
    if plain := cursor.peek(_PLAIN_JSON):
        with suppress(orjson.JSONDecodeError):
            value = parse_strict_json(plain[0])
            cursor.pos = plain.end()
            return value
    return read_literal(cursor, syntax, 1)


def scan_value(text: str, start: int) -> tuple[Any, int]:
    """Return the JSON or Python value that begins at `start`, or None, and how far reading went."""
    cursor = Cursor(text, {})
    cursor.pos = start
    try:
        return read_value(cursor), cursor.pos
    except BrokenText:
        return None, cursor.pos
    except LimitExceeded:
        return None, len(text)


def parse_nested(cursor: Cursor, text: str, read: Callable[[Cursor], Any] = read_value) -> Any:
    """Read `text`, a string found under `cursor`, as one whole value."""
    inner = Cursor(text, cursor.tools)
    inner.steps = cursor.steps
    try:
        value = read(inner)
    finally:
        cursor.steps = inner.steps
    if not inner.is_at_end():
        raise BrokenText("text follows the value")
    for repair in inner.repairs:
        cursor.note_repair(repair)
    return value


def read_literal(cursor: Cursor, syntax: Syntax, depth: int) -> Any:
    cursor.spend(3)
    first = next_char(cursor)
    if first == "{" or first in _BRACKETS:
        cursor.check_depth(depth)
        cursor.pos += 1
        if first == "{":
            return _read_object(cursor, syntax, depth)
        return _read_list(cursor, syntax, depth, first)
    if opening := cursor.peek(QUOTE):
        text = read_string(cursor, opening, syntax)
        return _join_adjacent_strings(cursor, text) if syntax is Syntax.PYTHON else text
    if syntax is Syntax.GEMMA and (bare := cursor.peek(_GEMMA_BARE)):
        written = bare[0].strip()
        if not _NUMBER.fullmatch(written) and written not in _WORDS:
            cursor.pos = bare.end()
            cursor.note_repair("unquoted_string")
            return Untyped(written)
    if word := cursor.take(_WORD):
        if word[0].islower() == (syntax is Syntax.PYTHON):
            cursor.note_repair("json_literals" if syntax is Syntax.PYTHON else "python_literals")
        return _WORDS[word[0]]
    return _read_number(cursor)


def next_char(cursor: Cursor) -> str:
    """Move past space and comments, and return the next character."""
    gap = cursor.take(_GAP)
    if gap and gap[1]:
        cursor.note_repair("comments")
    return cursor.text[cursor.pos : cursor.pos + 1]


def has_more(cursor: Cursor, closing: str, first: bool, outermost: bool = False) -> bool:
    """Move to the next item within brackets and return True, or past the closing bracket."""
    ahead = next_char(cursor)
    comma = ahead == "," and not first
    if comma:
        cursor.pos += 1
        ahead = next_char(cursor)
    if ahead == closing:
        if comma:
            cursor.note_repair("trailing_comma")
        cursor.pos += 1
        return False
    if first or comma:
        return True
    if outermost and (cursor.peek(cursor.closer) or cursor.peek(FENCE_CLOSE)):
        cursor.note_repair("missing_bracket")
        return False
    if not cursor.peek(_NEXT_ITEM):
        raise cursor.expected(f"a comma or {closing}")
    cursor.note_repair("missing_comma")
    return True


def _read_object(cursor: Cursor, syntax: Syntax, depth: int) -> Any:
    if next_char(cursor) == "{":  # Qwen2.5's first chat template showed its example so
        inner = read_literal(cursor, syntax, depth + 1)
        cursor.note_repair("doubled_braces")
        inner_end = cursor.pos
        is_closed = next_char(cursor) == "}"
        cursor.pos = cursor.pos + 1 if is_closed else inner_end
        return inner
    members: Json = {}
    while has_more(cursor, "}", not members, depth == 1):
        key = _read_key(cursor, syntax)
        if not cursor.take(_COLON):
            raise cursor.expected("a colon")
        members[key] = read_literal(cursor, syntax, depth + 1)
    return members


def _read_key(cursor: Cursor, syntax: Syntax) -> str:
    cursor.spend(3)
    if opening := cursor.peek(QUOTE):
        return str(read_string(cursor, opening, syntax, is_key=True))
    bare = cursor.take(_GEMMA_KEY if syntax is Syntax.GEMMA else _BARE_KEY)
    if not bare:
        raise cursor.expected("a key")
    if syntax is not Syntax.GEMMA:
        cursor.note_repair("unquoted_keys")
    return bare[0].strip()


def _read_list(cursor: Cursor, syntax: Syntax, depth: int, bracket: str) -> Any:
    items: list[Any] = []
    comma = False
    while has_more(cursor, _BRACKETS[bracket], not items, depth == 1):
        items.append(read_literal(cursor, syntax, depth + 1))
        comma = bracket == "(" and next_char(cursor) == ","
    if bracket == "(" and syntax is not Syntax.PYTHON:
        cursor.note_repair("python_literals")
    return items[0] if bracket == "(" and len(items) == 1 and not comma else items


def _join_adjacent_strings(cursor: Cursor, first: str) -> str:
    parts = [first]
    while next_char(cursor) and (opening := cursor.peek(QUOTE)):
        cursor.spend(3)
        parts.append(read_string(cursor, opening, Syntax.PYTHON))
    return "".join(parts)


def _read_number(cursor: Cursor) -> int | float:
    found = cursor.take(_NUMBER)
    if not found:
        raise cursor.expected("a value")
    digits = _BARE_POINT.sub(lambda point: "0." if point[1] else ".0", found[0].replace("_", "").lstrip("+"))
    if found.lastindex and math.isinf(float(digits)):
        raise BrokenText("a number is out of range")
    return read_number(digits)
