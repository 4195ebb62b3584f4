"""Quoted strings, as JSON, Python and Gemma write them, and as models get them wrong."""

import re
import sys
from enum import Enum

from turntap.wire.dialects.cursor import Cursor, Unreadable
from turntap.wire.json_values import fix_surrogates


class Syntax(Enum):
    JSON = "json"
    PYTHON = "python"
    GEMMA = "gemma"


class Untyped(str):
    """Text that only the tool's schema can give a type."""


QUOTE = re.compile(r"""([rRuU]?)("{3}|'{3}|["'“])|<\|"\|>|<escape>""")
_INSIDE = r'(?:[^"\\]++|\\.)*+'
_BODIES = {
    quote: re.compile(body, re.S)
    for quote, body in {
        '"': f'({_INSIDE})"',
        "'": r"((?:[^'\\]++|\\.)*+)'",
        "“": r"((?:[^”\\]++|\\.)*+)”",
        '"""': r'((?:[^"\\]++|\\.|"(?!""))*+)"""',
        "'''": r"((?:[^'\\]++|\\.|'(?!''))*+)'''",
        '<|"|>': r'(.*?)<\|"\|>',
        "<escape>": r"(.*?)<escape>",
    }.items()
}
_ENDS_STRING = r'(?:\s*+(?:[,:}\]<`]|//|/\*|\Z)|\s++"[^"\n]{1,80}"\s*:)'
_INNER_QUOTES = re.compile(
    rf'({_INSIDE}(?:"(?!{_ENDS_STRING}){_INSIDE}"{_INSIDE}){{1,20}}?)"(?=\s*+[,}}])', re.S
)
_CONTROL = re.compile(r"[\x00-\x1f]")
_JSON_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.S)
_PYTHON_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|x[0-9a-fA-F]{2}|[0-7]{1,3}|.)", re.S)
_JSON_ESCAPES = dict(zip('"\\/bfnrt', '"\\/\b\f\n\r\t', strict=True))
_PYTHON_ESCAPES = dict(zip("\"'\\abfnrtv", "\"'\\\a\b\f\n\r\t\v", strict=True)) | {"\n": ""}
_QUOTE_REPAIRS = {"'": "single_quotes", "“": "curly_quotes", '"""': "triple_quotes", "'''": "triple_quotes"}


def read_string(cursor: Cursor, opening: re.Match[str], syntax: Syntax, is_key: bool = False) -> str:
    """Reads on from `opening`, a match of QUOTE."""
    quote = opening[2] or opening[0]
    cursor.pos = opening.end()
    if quote == '"' and syntax is Syntax.JSON and not is_key and (body := cursor.take(_INNER_QUOTES)):
        cursor.mend("unescaped_quotes")
    elif not (body := cursor.take(_BODIES[quote])):
        cursor.looked_at(len(cursor.text) - cursor.pos)
        raise Unreadable("a string is not closed", cut=True)
    text = body[1]
    if quote[0] == "<":
        return Untyped(text) if quote == "<escape>" else text
    if quote in _QUOTE_REPAIRS and (syntax is not Syntax.PYTHON or quote == "“"):
        cursor.mend(_QUOTE_REPAIRS[quote])
    if len(quote) == 1 and ("\n" in text if syntax is Syntax.PYTHON else _CONTROL.search(text)):
        cursor.mend("raw_newline")
    if "\\" not in text or opening[1] in ("r", "R"):
        return text
    return _unescape(cursor, text, python=syntax is Syntax.PYTHON or quote[0] == "'")


def _unescape(cursor: Cursor, text: str, python: bool) -> str:
    known = _PYTHON_ESCAPES if python else _JSON_ESCAPES

    def character(escape: re.Match[str]) -> str:
        cursor.spend(1)
        code = escape[1]
        if code in known:
            return known[code]
        if python and code[0] in "01234567":
            return chr(int(code, 8))
        if len(code) > 1:
            return chr(min(int(code[1:], 16), sys.maxunicode))
        if not python:
            cursor.mend("bad_escape")
        return "'" if code == "'" else escape[0]

    return fix_surrogates((_PYTHON_ESCAPE if python else _JSON_ESCAPE).sub(character, text))
