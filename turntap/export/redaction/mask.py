"""Replace private text with placeholders such as `[redacted 3]` and `[text 7]`.

Equal texts get equal placeholders and others get different ones, so that histories still link and loops still show.
A placeholder is a serial number, from which nothing can be worked back.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from turntap.classify.linking.conversation import strip_thinking
from turntap.errors import InputError
from turntap.stacks.registry import STACK_RULES
from turntap.text import one_line
from turntap.wire.dialects.table import DIALECTS
from turntap.wire.json_values import fix_surrogates, parse_json

_PLACEHOLDER = re.compile(r"\[(?:redacted|text) \d+\]")
_MAX_PLACEHOLDER_LENGTH = 24
_AFTER_KEY = re.compile(r"""["']: {0,4}-?\Z""")
_NUMBER_VALUE = re.compile(r"(-?\d++(?:\.\d++)?)\s*+[,}]")
_JSON_ESCAPE = re.compile(r'\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|u[0-9a-fA-F]{4}|["\\/bfnrt])')
_MAX_ESCAPE_DEPTH = 3  # JSON in a string in JSON in a string
_LETTER = r"(?:[^\x00-/:-@\[-`{-\x7f｜▁◁▷]|\\u[0-9a-fA-F]{4})"  # or a digit: all but spaces and punctuation
_WORD = re.compile(f"{_LETTER}+")
_PHRASE_OR_ESCAPE = re.compile(rf"(?P<phrase>{_LETTER}++(?: {_LETTER}++)*+)|\\.")
_CALL_SYNTAX_WORDS = frozenset(
    _WORD.findall(" ".join(f"{dialect.openers} {dialect.closers}" for dialect in DIALECTS).lower())
    + _WORD.findall(
        "name arguments args parameter parameters param arg key value invoke function functions type string id "
        "action input thought final answer think sep argument commentary analysis to json true false null none"
    )
)


class PrivateSpan(NamedTuple):
    start: int
    end: int
    text: str  # what the pattern matched, with JSON's escapes undone


def compile_patterns(patterns: Iterable[str]) -> list[re.Pattern[str]]:
    compiled = []
    for pattern in patterns:
        try:
            compiled.append(re.compile(pattern))
        except (re.error, OverflowError, RecursionError) as error:
            message = f"--redact {one_line(pattern)} is not a regular expression: {error}. Correct it."
            raise InputError(message) from None
    return compiled


def merge_spans(spans: Iterable[PrivateSpan]) -> list[PrivateSpan]:
    merged: list[PrivateSpan] = []
    for span in sorted(spans):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
        else:
            merged.append(span)
    return merged


def _is_json_number(text: str, span: PrivateSpan) -> bool:
    number = _NUMBER_VALUE.match(text, span.start)
    is_whole = number is not None and number.end(1) == span.end
    return is_whole and _AFTER_KEY.search(text, max(span.start - 8, 0), span.start) is not None


def is_hidden(text: str, start: int, end: int) -> bool:
    """Whether this stretch of the text lies within a placeholder."""
    opening = text.rfind("[", max(start - _MAX_PLACEHOLDER_LENGTH, 0), start + 1)
    placeholder = _PLACEHOLDER.match(text, opening) if opening >= 0 else None
    return placeholder is not None and end <= placeholder.end()


class Mask:
    """Hides what the patterns match, and with `strip` all text that is not the tools' own."""

    def __init__(self, patterns: Sequence[re.Pattern[str]], *, strip: bool) -> None:
        self.strip = strip
        self.pattern_count = len(patterns)
        self.match_count = 0
        self._unmatched = set(patterns)
        self.tool_words: set[str] = set()  # the names and fixed values in the current exchange's tools
        self._given_patterns = self._patterns = patterns
        self._serials: dict[bytes, int] = {}
        self._call_outlines: dict[int, str] = {}

    @property
    def has_patterns(self) -> bool:
        return bool(self._patterns)

    def set_secrets(self, secrets: Iterable[str]) -> None:
        """Hide these texts as if each were a pattern, in place of those that were set before."""
        self._patterns = [*self._given_patterns, *(re.compile(re.escape(each)) for each in sorted(secrets))]

    def hide_matches(self, text: str) -> str:
        """Hide only what the patterns match. This is for the text that stripping leaves."""
        pieces, offset = [], 0
        for span in self.find_spans(text):
            pieces += [text[offset : span.start], self._hide_span(text, span)]
            offset = span.end
        return "".join(pieces) + text[offset:]

    def _hide_span(self, text: str, span: PrivateSpan) -> str:
        placeholder = self.hide_secret(span.text)
        # A placeholder in place of a JSON number would make a call in the text malformed.
        return "1" if _is_json_number(text, span) and not self.matches_as_written("1") else placeholder

    def unmatched_patterns(self) -> list[int]:
        """Return the positions, from 1, of the patterns that have matched nothing so far."""
        return [position for position, each in enumerate(self._given_patterns, 1) if each in self._unmatched]

    def hide_secret(self, text: str) -> str:
        """Hide all of the text, whatever the patterns are."""
        self.match_count += 1
        return f"[redacted {self._serial(text)}]"

    def hide_prose(self, text: str) -> str:
        """Hide a message's text. Its placeholder ignores reasoning, as linking does."""
        if not self.strip or not text.strip():
            return self.hide_matches(text)
        answer = strip_thinking(text)
        serial = self._serial(answer)
        if answer or "</think>" not in text:
            return self._call_outlines.get(serial) or f"[text {serial}]"
        return f"<think>[text {self._serial(text)}]</think>"

    def hide_value(self, text: str) -> str:
        """Hide a key or a string in a call's arguments."""
        if self.strip and text.strip() and text not in self.tool_words:
            return f"[text {self._serial(text)}]"
        return self.hide_matches(text)

    def hide_number(self, number: Any) -> Any:
        return 1 if self.strip else self.hide_matching_number(number)

    def hide_matching_number(self, number: Any) -> Any:
        return number if self.hide_matches(str(number)) == str(number) else 1

    def hide_error(self, text: str) -> str:
        """Hide a server's error message. Stripping leaves the words by which we recognise its cause."""
        lowered = text[:1500].lower()
        kind = STACK_RULES.error_kind(lowered) if self.strip else None
        match = STACK_RULES.error_patterns[kind].search(lowered) if kind else None
        if not match:
            return self.hide_prose(text)
        words = _WORD.sub(lambda word: word[0] if word[0] in match.re.pattern else "x", match[0])
        return self.hide_matches(re.sub(r"\d+", "1", words) + " " + self.hide_prose(text))

    def hide_around_syntax(self, text: str) -> str:
        """Hide a text, but for the punctuation, markers and names that calls are written with."""
        if not self.strip:
            return self.hide_matches(text)
        kept = _CALL_SYNTAX_WORDS.union(*(_WORD.findall(name.lower()) for name in self.tool_words))

        def hide(match: re.Match[str]) -> str:
            phrase = match["phrase"]
            if not phrase or kept.issuperset(phrase.lower().split()):
                return match[0]
            return "1" if phrase.isdecimal() else f"x{self._serial(phrase)}"

        return self.hide_matches(_PHRASE_OR_ESCAPE.sub(hide, text))

    def keep_call_syntax(self, text: str) -> None:
        """Make stripping leave this text's punctuation, markers and names, so that its calls still parse."""
        if answer := strip_thinking(text):
            self._call_outlines[self._serial(answer)] = self.hide_around_syntax(answer)

    def matches_as_written(self, text: str) -> bool:
        """Return whether a pattern matches with no escape undone, which is much quicker to tell."""
        return any(pattern.search(text) for pattern in self._patterns)

    def still_matches(self, text: str) -> bool:
        """Return whether a pattern matches anything outside our placeholders."""
        return any(self.find_spans(piece) for piece in _PLACEHOLDER.split(text))

    def _serial(self, text: str) -> int:
        digest = xxh3_128_digest(fix_surrogates(text).encode())
        return self._serials.setdefault(digest, len(self._serials) + 1)

    def find_spans(self, text: str) -> list[PrivateSpan]:
        """Return what the patterns match, in order and with overlaps joined."""
        spans = self._search(text, _MAX_ESCAPE_DEPTH) if self._patterns else ()
        return merge_spans(span for span in spans if not is_hidden(text, span.start, span.end))

    def _search(self, text: str, depth_left: int) -> Iterator[PrivateSpan]:
        """Yield the patterns' matches, also those behind JSON's escapes. No span cuts an escape in two."""
        matches = [match for pattern in self._patterns for match in pattern.finditer(text) if match[0]]
        self._unmatched.difference_update(match.re for match in matches)
        escapes = list(_JSON_ESCAPE.finditer(text)) if depth_left else []
        by_offset = {offset: escape for escape in escapes if matches for offset in range(*escape.span())}
        for match in matches:
            first, last = by_offset.get(match.start(), match), by_offset.get(match.end() - 1, match)
            yield PrivateSpan(first.start(), last.end(), match[0])
        if escapes:
            plain, origins = _unescape(text, escapes)
            for span in self._search(plain, depth_left - 1):
                yield PrivateSpan(origins[span.start], origins[span.end], span.text)


def _unescape(text: str, escapes: Iterable[re.Match[str]]) -> tuple[str, list[int]]:
    """Return the plain text, and the offset in `text` of each of its characters and of its end."""
    pieces, origins, offset = [], list[int](), 0
    for escape in escapes:
        decoded = parse_json(f'"{escape[0]}"')
        pieces += [text[offset : escape.start()], decoded]
        origins += [*range(offset, escape.start()), *[escape.start()] * len(decoded)]
        offset = escape.end()
    return "".join(pieces) + text[offset:], [*origins, *range(offset, len(text) + 1)]
