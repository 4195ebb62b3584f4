"""Tell from the words around a position whether a call is made there, or only spoken of."""

import re

from turntap.wire.dialects.cursor import Cursor

# These patterns read backwards, so that each is one anchored match.
_NAME_BEFORE = re.compile(r"\s{0,8}+:?([\w./:-]{1,140}+)")
_IN_SENTENCE = re.compile(r"[ \t]++[\w,]|[\"'(“]")
_IN_CODE = re.compile(r"[ \t]*+[=(]|[ \t]++nruter\b")
_LINE_START = re.compile(r"[ \t]*+(?:\n|\Z)|\*{0,2}[ \t]*+\*{0,2}:\*{0,2}noitcA|>| ?[.!?]")

_EXAMPLE_INTRO = re.compile(
    r"(?:\b(?:(?:for|an?|this|the following) (?:example|instance|sample)|looks? (?:something )?like)\b"
    r"|\be\.g\.|(?:^|\n)[#* ]{0,6}examples?\b)[^.!?\n]*+\s*+\Z",
    re.I,
)
_CODE_LINE = re.compile(r"^(?:import \w|from [\w.]+ import |def \w+\(|\w+ = )", re.M)
_MORE_WORDS = re.compile(r"""[.,;:!?)"'”…*]|[ ]*+(?<= )([^\W\d_]++)(?:[.,;:!?]| ++(?![{(]|<[^/])|\s*+\Z)""")
_WINDOW = 160  # how many characters before a position are looked at


def _backwards(text: str, pos: int) -> str:
    return text[max(0, pos - _WINDOW) : pos][::-1]


def preceding_name(text: str, pos: int) -> int | None:
    """Return the start of the name that ends just before `pos`."""
    name = _NAME_BEFORE.match(_backwards(text, pos))
    return pos - name.end() if name else None


def preceding_tool_name(cursor: Cursor, pos: int) -> int | None:
    """As `preceding_name`, for an offered tool. Stripping its marker may have joined it to a sentence."""
    start = preceding_name(cursor.text, pos)
    if start is None:
        return None
    name = cursor.text[start:pos].rstrip().partition(":")[0]
    for skipped in (0, name.find(".") + 1):
        rest = name[skipped:]
        if cursor.resolve_name(rest) in cursor.tools or rest.removeprefix("function") in cursor.tools:
            return start + skipped
    return None


def in_sentence(text: str, pos: int) -> bool:
    return pos > 0 and bool(_IN_SENTENCE.match(_backwards(text, pos)))


def is_mention(text: str, start: int, end: int) -> bool:
    """Whether a marker stands as a word within a sentence."""
    return in_sentence(text, start) and bool(_MORE_WORDS.match(text, end))


def starts_line(text: str, pos: int) -> bool:
    """Whether `pos` begins a line, or follows a sentence, a marker or ReAct's label."""
    return bool(_LINE_START.match(_backwards(text, pos)))


def is_example(text: str, pos: int) -> bool:
    """Whether what starts at `pos` is part of a program, or is introduced as an example."""
    before = text[max(0, pos - _WINDOW) : pos]
    return pos > 0 and bool(_IN_CODE.match(before[::-1]) or _EXAMPLE_INTRO.search(before))


def follows_code(text: str, pos: int) -> bool:
    return bool(_CODE_LINE.search(text, max(0, pos - 4 * _WINDOW), pos))


def sentence_continues(cursor: Cursor) -> bool:
    """Whether a sentence goes on after the marker that ends at the cursor."""
    words = cursor.peek(_MORE_WORDS)
    return words is not None and words[1] not in cursor.tools
