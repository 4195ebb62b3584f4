"""Finds markers without reading calls."""

import re

from turntap.wire.dialects import markers
from turntap.wire.dialects.cursor import NAME, encodable

_SPECIAL_TOKEN = r"</?[|｜][\w▁:｜ ]{1,60}+\|?>|<\w{1,30}\|>|</?(?:start|end)_of_turn>"
_INNER_TAG = rf"<(?:function|parameter)={NAME}>|</(?:function|parameter|invoke|arg_value)>"
_LEAK = re.compile(
    r"(?=[`<\[\]])(?:`{3,}+.*?(?:`{3,}+|\Z)|`++(?:[^`\n]++`++)?"
    rf"|(?P<marker>{markers.OPENER}|{markers.CLOSER}|{markers.JOINT}|{_SPECIAL_TOKEN}|{_INNER_TAG}"
    rf"|{markers.MARK}))",
    re.S,
)

_BEGUN = markers.beginnings([*markers.OPENERS, "to=functions.", "call:", "Action:", "**Action"])
_LONGEST = max(map(len, _BEGUN))
_WORD_START = re.compile(r"[<\[\]*]|\b\w")
_MAY_OPEN = re.compile(
    rf"""{markers.OPENER}|{markers.MARK}|{markers.FRAMING}|{markers.THINK_OPEN}
    |<[|｜]|<[^\s<>]{{0,140}}+(?:\ [^<>]{{0,20}}+)?\Z|<{NAME}(?:\s?/>|>\s*+(?:[<{{]|\Z))
    |\[\s*+(?:\{{|{NAME}\(|[\w./-]{{0,128}}+\Z)|\{{[\s{{]{{0,200}}+(?:["'“]|\w++\s*+:|\w*+\s*+\Z)
    |```|`{{1,2}}\Z(?<![^\s`]`)|(?:\*\*)?Action[\ \d*]{{0,6}}(?::|\Z)|\b(?:to=|call:)[\w./-]{{0,128}}+\s*+\Z
    |(?<![^\n])[\ \t]{{0,8}}+{NAME}(?::\d*+)?(?:\(|\s*+(?:[{{`<\[]|\Z))""".replace("\n    ", "")
)


def leaked_marker(text: str) -> str | None:
    """The first call marker or special token outside backticks."""
    return next((found["marker"] for found in _LEAK.finditer(encodable(text)) if found["marker"]), None)


def first_opener(text: str) -> int | None:
    """The earliest index from which the text may be, or may yet become, a call."""
    if found := _MAY_OPEN.search(text):
        return found.start()
    starts = (each.start() for each in _WORD_START.finditer(text, max(0, len(text) - _LONGEST)))
    return next((start for start in starts if text[start:] in _BEGUN), None)
