"""Finds markers without reading calls."""

import re

from turntap.wire.dialects import markers, setting
from turntap.wire.dialects.cursor import NAME
from turntap.wire.json_values import fix_surrogates

_SPECIAL_TOKEN = r"</?[|｜][\w▁:｜ ]{1,60}+\|?>|<\w{1,30}\|>|</?(?:start|end)_of_turn>"
_INNER_TAG = rf"<(?:function|parameter)={NAME}>|</(?:function|parameter|invoke|arg_value)>"
_LEAK = re.compile(
    r"`{3,}+.*?(?:`{3,}+|\Z)|`++(?:[^`\n]++`++)?"
    rf"|{markers.AHEAD}(?P<marker>{markers.OPENER}|{markers.CLOSER}|{markers.JOINT}|{_SPECIAL_TOKEN}|"
    rf"{_INNER_TAG}|{markers.MARK})",
    re.S,
)

_BOLD_CUES = [f"**{cue}" for cue in markers.CUES if cue[0].isalpha()]
_BEGUN = markers.beginnings([*markers.OPENERS, "to=functions.", "call:", *markers.CUES, *_BOLD_CUES])
_LONGEST = max(map(len, _BEGUN))
_WORD_START = re.compile(r"[<\[\]*✿]|\b\w")
_OPENINGS = (
    markers.OPENER,
    markers.MARK,
    markers.FRAMING,
    markers.THINK_OPEN,
    rf"<[|｜]|<(?:[^\s<>]{{1,140}}+(?: [^<>]{{0,20}}+)?)?\Z|<{NAME}(?:\s?/>|>\s*+(?:[<{{]|\Z))",
    rf"\[\s*+(?:\{{|{NAME}\(|[\w./-]{{0,128}}+\Z)",
    r"""\{\{?\s*+(?:["'“]|\w++\s*+:|\w*+\s*+\Z)""",
    r"```|(?<!\S)`{1,2}\Z|\A`[{\[]",
    rf"(?:\*\*)?(?:{markers.CUE}|Action[ \d*]{{0,6}}\Z)",
    r"\b(?:to=|call:)[\w./-]{0,128}+\s*+<?\Z",
)
# The look-ahead spares most characters the long list of choices.
_MAY_OPEN = re.compile(
    r"(?=[<\[\]{`*A✿]|T[oO][oO]|to=|call:|func)(?!<<|\{{3}|\[\[)(?:" + "|".join(_OPENINGS) + ")"
)
_STRIPPED = re.compile(
    rf"(?<![^\n.!?])[ \t]{{0,8}}+({NAME})(?::\d*+)?(?:\(|\s*+(?:\{{|```|`*+\Z|<(?:\w*_|\Z)))"
)


def leaked_marker(text: str) -> str | None:
    """The first call marker or special token that is neither in backticks nor named in a sentence."""
    text = fix_surrogates(text)
    markers_found = (found for found in _LEAK.finditer(text) if found["marker"])
    return next((found[0] for found in markers_found if not setting.is_mention(text, *found.span())), None)


def first_opener(text: str) -> int | None:
    """The earliest index from which the text may be, or may yet become, a call."""
    starts = (each.start() for each in _WORD_START.finditer(text, max(0, len(text) - _LONGEST)))
    places = [start for start in starts if text[start:] in _BEGUN]
    if opening := _MAY_OPEN.search(text):
        places.append(opening.start())
    if name := _STRIPPED.search(text):
        places.append(name.start(1))
    return min(places, default=None)
