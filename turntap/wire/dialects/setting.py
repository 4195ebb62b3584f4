"""What the words around a place say about it: is a call made there, or only spoken of?"""

import re

from turntap.wire.dialects.cursor import Cursor

# These patterns read backwards, so that each is one anchored match.
_NAME_BEFORE = re.compile(r"\s{0,8}+:?([\w./:-]{1,140}+)")
_IN_SENTENCE = re.compile(r"[ \t]++[\w,]|[\"'(“]")
_IN_CODE = re.compile(r"[ \t]*+[=(]|[ \t]++nruter\b")
_LINE_START = re.compile(r"[ \t]*+(?:\n|\Z)|\*{0,2}[ \t]*+\*{0,2}:\*{0,2}noitcA|>| ?[.!?]")

_ILLUSTRATION = re.compile(
    r"(?:\b(?:(?:for|an?|this|the following) (?:example|instance|sample)|looks? (?:something )?like)\b"
    r"|\be\.g\.|(?:^|\n)[#* ]{0,6}examples?\b)[^.!?\n]*+\s*+\Z",
    re.I,
)
_CODE_LINE = re.compile(r"^(?:import \w|from [\w.]+ import |def \w+\(|\w+ = )", re.M)
_WORDS_FOLLOW = re.compile(r"""[.,;:!?)"'”…*]|[ ]*+(?<= )([^\W\d_]++)(?:[.,;:!?]| ++(?![{(]|<[^/])|\s*+\Z)""")
_WINDOW = 160


def _backwards(text: str, pos: int) -> str:
    return text[max(0, pos - _WINDOW) : pos][::-1]


def name_before(text: str, pos: int) -> int | None:
    """Where the name that ends just before `pos` starts."""
    name = _NAME_BEFORE.match(_backwards(text, pos))
    return pos - name.end() if name else None


def offered_name_before(cursor: Cursor, pos: int) -> int | None:
    """As `name_before`, for an offered tool. Stripping its marker may have joined it to a sentence."""
    if (start := name_before(cursor.text, pos)) is None:
        return None
    name = cursor.text[start:pos].rstrip().partition(":")[0]
    for skipped in (0, name.find(".") + 1):
        rest = name[skipped:]
        if cursor.tool_name(rest) in cursor.tools or rest.removeprefix("function") in cursor.tools:
            return start + skipped
    return None


def in_sentence(text: str, pos: int) -> bool:
    return pos > 0 and bool(_IN_SENTENCE.match(_backwards(text, pos)))


def is_mention(text: str, start: int, end: int) -> bool:
    """Whether a marker stands as a word within a sentence."""
    return in_sentence(text, start) and bool(_WORDS_FOLLOW.match(text, end))


def starts_line(text: str, pos: int) -> bool:
    """Also after a sentence, a marker or ReAct's label."""
    return bool(_LINE_START.match(_backwards(text, pos)))


def is_illustration(text: str, pos: int) -> bool:
    """Whether what starts at `pos` is part of a program, or is introduced as an example."""
    return pos > 0 and bool(
        _IN_CODE.match(_backwards(text, pos)) or _ILLUSTRATION.search(text[max(0, pos - _WINDOW) : pos])
    )


def follows_code(text: str, pos: int) -> bool:
    return bool(_CODE_LINE.search(text, max(0, pos - 4 * _WINDOW), pos))


def words_follow(cursor: Cursor) -> bool:
    """Whether a sentence goes on after the marker that ends at the cursor."""
    words = cursor.sees(_WORDS_FOLLOW)
    return words is not None and words[1] not in cursor.tools
