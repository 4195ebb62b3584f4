"""What takes the place of a text that is not to be shared.

Equal texts get equal stand-ins and others get different ones, so that histories still link and loops still show.
A stand-in is a serial number, from which nothing can be worked back.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xxhash import xxh3_128_digest

from turntap.classify.causes import sign_in
from turntap.classify.linking.conversation import answer_of
from turntap.errors import InputError
from turntap.text import one_line
from turntap.wire.dialects.table import DIALECTS
from turntap.wire.values import encodable, parse

_STAND_IN = re.compile(r"\[(?:redacted|text) \d+\]")
_ESCAPE = re.compile(r'\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|u[0-9a-fA-F]{4}|["\\/bfnrt])')
_NESTING = 3  # JSON in a string in JSON in a string
_LETTER = r"(?:[^\x00-/:-@\[-`{-\x7f｜▁◁▷]|\\u[0-9a-fA-F]{4})"
_WORD = re.compile(f"{_LETTER}+")
_PHRASE = re.compile(rf"({_LETTER}++(?: {_LETTER}++)*+)|\\.")
_NUMBER = re.compile(r"\d+")
_SYNTAX = frozenset(
    _WORD.findall(" ".join(f"{dialect.openers} {dialect.closers}" for dialect in DIALECTS).lower())
    + _WORD.findall(
        "name arguments args parameter parameters param arg key value invoke function functions type string id "
        "action input thought final answer think sep argument commentary analysis to json true false null none"
    )
)


def compile_patterns(patterns: Iterable[str]) -> list[re.Pattern[str]]:
    compiled = []
    for pattern in patterns:
        try:
            compiled.append(re.compile(pattern))
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(
                f"--redact {one_line(pattern)} is not a regular expression: {error}. Correct it."
            ) from None
    return compiled


class Mask:
    """Hides what the patterns match, and with `strip` all text that is not the tools' own."""

    def __init__(self, patterns: Sequence[re.Pattern[str]], *, strip: bool) -> None:
        self.strip = strip
        self.matches = 0
        self._patterns = patterns
        self._serials: dict[bytes, int] = {}
        self._outlines: dict[int, str] = {}
        self._names: set[str] = set()

    def offer(self, names: Iterable[str]) -> None:
        """The names and fixed values in the tools of the exchange at hand, which stripping leaves."""
        self._names = set(names)

    def matched(self, text: str) -> str:
        """For what stripping leaves."""
        pieces, at = [], 0
        for start, end, found in self._merged(text):
            pieces += [text[at:start], f"[redacted {self._serial(found)}]"]
            at = end
            self.matches += 1
        return "".join(pieces) + text[at:]

    def prose(self, text: str) -> str:
        if not self.strip or not text.strip():
            return self.matched(text)
        serial = self._serial(answer_of(text))
        if answer_of(text) or "</think>" not in text:
            return self._outlines.get(serial) or f"[text {serial}]"
        return f"<think>[text {self._serial(text)}]</think>"

    def value(self, text: str) -> str:
        """A key or a string in a call's arguments."""
        if self.strip and text.strip() and text not in self._names:
            return f"[text {self._serial(text)}]"
        return self.matched(text)

    def number(self, number: Any) -> Any:
        return 1 if self.strip or self.matched(str(number)) != str(number) else number

    def complaint(self, text: str) -> str:
        """Of a server's error, stripping leaves those words that our table of causes knows."""
        sign = sign_in(lowered := text[:1500].lower()) if self.strip else None
        if not (sign and (found := sign.words.search(lowered))):
            return self.prose(text)
        known = _WORD.sub(lambda word: word[0] if word[0] in sign.words.pattern else "x", found[0])
        return self.matched(f"{_NUMBER.sub('1', known)} {self.prose(text)}")

    def outline(self, text: str) -> None:
        """From now on, stripping leaves this text's punctuation, markers and names, so that its calls still read."""
        words = _SYNTAX.union(*(_WORD.findall(name.lower()) for name in self._names))

        def hide(found: re.Match[str]) -> str:
            if not found[1] or words.issuperset(found[1].lower().split()):
                return found[0]
            return "1" if found[1].isdecimal() else f"x{self._serial(found[1])}"

        if answer := answer_of(text):
            self._outlines[self._serial(answer)] = self.matched(_PHRASE.sub(hide, answer))

    def shows(self, text: str) -> bool:
        """Whether a pattern still matches, outside our stand-ins."""
        return any(self._merged(piece) for piece in _STAND_IN.split(text))

    def _serial(self, text: str) -> int:
        return self._serials.setdefault(xxh3_128_digest(encodable(text).encode()), len(self._serials) + 1)

    def _merged(self, text: str) -> list[tuple[int, int, str]]:
        merged: list[tuple[int, int, str]] = []
        for start, end, found in sorted(self._found(text, _NESTING)) if self._patterns else ():
            if merged and start < merged[-1][1]:
                earlier, reach, first = merged.pop()
                start, end, found = earlier, max(end, reach), first
            merged.append((start, end, found))
        return merged

    def _found(self, text: str, depth: int) -> Iterator[tuple[int, int, str]]:
        """Also behind JSON's escapes, none of which is cut in two."""
        spans = [found.span() for pattern in self._patterns for found in pattern.finditer(text) if found[0]]
        escapes = list(_ESCAPE.finditer(text)) if depth else []
        within = {at: escape.span() for escape in escapes if spans for at in range(*escape.span())}
        for start, end in spans:
            yield within.get(start, (start,))[0], within.get(end - 1, (end,))[-1], text[start:end]
        if escapes:
            plain, origins = _unescaped(text, escapes)
            for start, end, found in self._found(plain, depth - 1):
                yield origins[start], origins[end], found


def _unescaped(text: str, escapes: Iterable[re.Match[str]]) -> tuple[str, list[int]]:
    """With where each of its characters began, and where the last one ended."""
    pieces, origins, at = [], list[int](), 0
    for escape in escapes:
        meant = parse(f'"{escape[0]}"')
        pieces += [text[at : escape.start()], meant]
        origins += [*range(at, escape.start()), *[escape.start()] * len(meant)]
        at = escape.end()
    return "".join(pieces) + text[at:], [*origins, *range(at, len(text) + 1)]
