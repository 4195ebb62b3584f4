"""Patterns for the markers of calls, thinking and messages, and two searches for them that read no calls."""

import re
from collections.abc import Iterable

from turntap.wire.dialects.cursor import NAME, Cursor
from turntap.wire.dialects.spelling import marker_pattern
from turntap.wire.dialects.table import DIALECTS
from turntap.wire.json_values import fix_surrogates

_THINK = r"(?:\w{1,8}[:|])?(?:think|thinking|think_fast|think_faster|thought|reasoning)(?::\w{1,32})?>"
_THINKING = (
    (f"<{_THINK}", f"</{_THINK}"),
    (r"\[THINK\]", r"\[/THINK\]"),  # Magistral
    ("◁think▷", "◁/think▷"),  # Kimi-VL
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Cohere
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),  # Kimi K3
    (r"<\|plamo:begin_think:plamo\|>", r"<\|plamo:end_think:plamo\|>"),
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma 4
)
THINK_OPEN = "|".join(opening for opening, _ in _THINKING)
THINK_CLOSE = "|".join(closing for _, closing in _THINKING)

# Harmony, Muse, Inkling and Solar Open think in a message of its own, which ends as any other does.
THINK_MESSAGE = (
    r"<\|channel\|>analysis<\|message\|>|to=self<\|message\|>|<\|content_thinking\|>|<\|think\|>"
    r"|\Aanalysis(?=[A-Z])"  # Harmony with its special tokens stripped
)
_THINKING_SIGNS = ("<", "THINK]", "◁", "analysis")  # each marker of thinking, above, holds one of these
_THINKING_MARKER = re.compile(f"{THINK_OPEN}|{THINK_CLOSE}|{THINK_MESSAGE}")
MESSAGE_END = r"<\|(?:end|eom|eot|call|return|end_message|im_end|eom_id|eot_id)\|>"

# What surrounds any message, call or not.
FRAMING = (
    rf"{MESSAGE_END}|<\|start\|>(?:assistant)?|<\|channel\|>(?:final|commentary)<\|message\|>"
    rf"|to=user<\|message\|>|to={NAME}<\|message\|>(?=\s*+<atem:)"
    r"|<\|(?:message_sep|message_model|content_text|START_RESPONSE|END_RESPONSE)\|>"
    r"|<\|begin\|>assistant|<\|content\|>"
    r"|<\|(?:open|close)\|>(?:response|message)<\|sep\|>"
)

# Inline code. A backtick is stray if it cannot open any, or if the next one opens some of its own.
CODE_SPAN = r"(?<=[A-Za-z0-9])`++|`(?=\s)|`++(?:[^`\n]++(?:(?<!\s)`++|`++(?![\w<\[{])))?"


def _list_markers(lines: Iterable[str]) -> list[str]:
    """List the markers, longest first. A fence is no marker, since most fences hold no call."""
    found = {marker for each in lines for marker in each.splitlines() if not marker.startswith("`")}
    return sorted(found, key=lambda marker: (-len(marker), marker))


def _alternatives(patterns: Iterable[str]) -> str:
    return "|".join(dict.fromkeys(filter(None, patterns)))


# A look-ahead for the start of a marker. Put before a long list of markers, it spares a search most tries.
_MARKER_START = re.compile(r"<[^<>]{4}|\[[A-Z]|\]<\]")
MARKER_AHEAD = f"(?={_MARKER_START.pattern})"

# The stop sequence that turntap adds to get one call a reply. No JSON string can hold it, as it has a line break.
BETWEEN_CALLS = "</tool_call>\n<tool_call>"

OPENERS = _list_markers(row.openers for row in DIALECTS)
CLOSERS = _list_markers(row.closers for row in DIALECTS)
_LIST_AHEAD = r"(?=\s*+\[\s*+(?:\{|\Z))"  # a plain word opens a call only before a list of objects
OPENER = _alternatives(marker_pattern(each) + (_LIST_AHEAD if each.isalpha() else "") for each in OPENERS)
_ANY_CLOSER = _alternatives([*map(marker_pattern, CLOSERS), "</function_call>", MESSAGE_END])
CLOSER = f"{MARKER_AHEAD}(?:{_ANY_CLOSER})"
MARK = _alternatives(row.grammar.mark for row in DIALECTS)
NAME_END = _alternatives(row.grammar.name_end for row in DIALECTS)
CUES = [cue for row in DIALECTS for cue in row.grammar.cues]
CUE = _alternatives([r"Action(?=[ \d*]{0,6}:)", *map(re.escape, CUES)])


def prefixes(markers: Iterable[str]) -> frozenset[str]:
    return frozenset(marker[:length] for marker in markers for length in range(1, len(marker) + 1))


_SPECIAL_TOKEN = r"</?[|｜][\w▁:｜ ]{1,60}+\|?>|<\w{1,30}\|>|</?(?:start|end)_of_turn>"
_INNER_TAG = rf"<(?:function|parameter)={NAME}>|</(?:function|parameter|invoke|arg_value)>"
_CODE_OR_MARKER = re.compile(
    r"(?=[`<\[\]])"  # spares most characters the choices
    rf"(?:`{{3,}}+.*?(?:`{{3,}}+|\Z)|{CODE_SPAN}"
    rf"|{MARKER_AHEAD}(?P<marker>{OPENER}|{CLOSER}|{NAME_END}|{_SPECIAL_TOKEN}|{_INNER_TAG}|{MARK}))",
    re.S,
)
_BOLD_CUES = [f"**{cue}" for cue in CUES if cue[0].isalpha()]
_UNFINISHED_OPENERS = prefixes([*OPENERS, "to=functions.", "call:", *CUES, *_BOLD_CUES])
_MAX_OPENER_LENGTH = max(map(len, _UNFINISHED_OPENERS))
_WORD_START = re.compile(r"[<\[\]*✿]|\b\w")
_OPENINGS = (
    OPENER,
    MARK,
    FRAMING,
    THINK_OPEN,
    rf"<[|｜]|<(?:[^\s<>]{{1,140}}+(?: [^<>]{{0,20}}+)?)?\Z|<{NAME}(?:\s?/>|>\s*+(?:[<{{]|\Z))",
    rf"\[\s*+(?:\{{|{NAME}\(|[\w./-]{{0,128}}+\Z)",
    r"""\{\{?\s*+(?:["'“]|\w++\s*+:|\w*+\s*+\Z)""",
    r"```|(?<!\S)`{1,2}\Z|\A`[{\[]",
    rf"(?:\*\*)?(?:{CUE}|Action[ \d*]{{0,6}}\Z)",
    r"\b(?:to=|call:)[\w./-]{0,128}+\s*+<?\Z",
)
# The look-ahead spares most characters the long list of choices.
_OPENING_AHEAD = r"(?=[<\[\]{`*A✿]|T[oO][oO]|to=|call:|func)(?!<<|\{{3}|\[\[)"
_MAY_OPEN = re.compile(f"{_OPENING_AHEAD}(?:{'|'.join(_OPENINGS)})")
_BARE_NAME = re.compile(  # what is left of a call when a server strips its markers
    rf"(?<![^\n.!?])[ \t]{{0,8}}+({NAME})(?::\d*+)?(?:\(|\s*+(?:\{{|```|`*+\Z|<(?:\w*_|\Z)))"
)


def may_hold_thinking(text: str) -> bool:
    """Return False for a text that has no marker of thinking. It is far quicker than a scan."""
    return any(sign in text for sign in _THINKING_SIGNS) and bool(_THINKING_MARKER.search(text))


def find_leaked_marker(text: str) -> str | None:
    """Return the first call marker or special token that is neither in backticks nor named in a sentence."""
    text = fix_surrogates(text)
    if not _MARKER_START.search(text):  # far quicker than the search below
        return None
    for found in _CODE_OR_MARKER.finditer(text):
        if found["marker"] and not Cursor(text, {}).is_mention(*found.span()):
            return found[0]
    return None


def is_unfinished_opener(text: str) -> bool:
    return text in _UNFINISHED_OPENERS


def find_possible_call(text: str) -> int | None:
    """Return the earliest index from which the text may be, or may yet become, a call."""
    starts = (each.start() for each in _WORD_START.finditer(text, max(0, len(text) - _MAX_OPENER_LENGTH)))
    candidates = [start for start in starts if text[start:] in _UNFINISHED_OPENERS]
    if opening := _MAY_OPEN.search(text):
        candidates.append(opening.start())
    if name := _BARE_NAME.search(text):
        candidates.append(name.start(1))
    return min(candidates, default=None)
