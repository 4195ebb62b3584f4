"""Finds a text in a prompt by its words alone, whatever escaping, quotes and spacing a template gave it."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_ESCAPE = re.compile(
    r"(?:&|(?<!\\)\\++u0026)(?:amp;){0,3}(?:lt|gt|amp|quot|apos|#\d{1,6}|#x[\da-fA-F]{1,6});"
    r"|(?<!\\)\\++(?:u(?P<high>[dD][89abAB][\da-fA-F]{2})\\++u(?P<low>[dD][c-fC-F][\da-fA-F]{2})"
    r"|u(?P<unit>[\da-fA-F]{4})|x(?P<byte>[\da-fA-F]{2})|[nrtbf])"
)
_FILLER = "\0"  # stands in a word for the rest of an escape, so that no offset moves
_WORD = re.compile(r"[\w\0]+|[^\x00-\x7f\s]")
_MAX_TRIES = 64  # of the places where a text's rarest word is. It keeps the work linear


class Span(NamedTuple):
    """A range of words, or of characters."""

    start: int
    end: int


def _decode(escape: re.Match[str]) -> str:
    if escape["high"]:
        character = bytes.fromhex(escape["high"] + escape["low"]).decode("utf-16-be")
    else:
        character = chr(int(escape["unit"] or escape["byte"] or "20", 16))
    is_letter = character.isalnum() or character == "_"
    return character.replace(_FILLER, " ").ljust(len(escape[0]), _FILLER if is_letter else " ")


def _unescape(text: str) -> str:
    return _ESCAPE.sub(_decode, text.replace(_FILLER, " "))


def split_words(text: str) -> list[str]:
    """Return a text's words and its symbols beyond ASCII, in lower case."""
    return [word.lower() for word in _WORD.findall(_unescape(text).replace(_FILLER, ""))]


class PromptWords:
    """A prompt's words. Each can be taken once, so that two equal messages need two places."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words: list[str] = []
        self.offsets: list[int] = []
        self._ends: list[int] = []
        self._free: defaultdict[str, list[int]] = defaultdict(list)  # each word's places, in order
        for position, found in enumerate(_WORD.finditer(_unescape(text))):
            word = found[0].replace(_FILLER, "").lower()
            self.words.append(word)
            self.offsets.append(found.start())
            self._ends.append(found.end())
            self._free[word].append(position)
        self._taken = bytearray(len(self.words))
        self.whole = Span(0, len(self.words))

    def find(self, words: Sequence[str], within: Span | None = None, *, first: bool = False) -> Span | None:
        """Return the last place, or the first, where the words follow each other and none is taken."""
        if not words:
            return None
        low, high = within or self.whole
        wanted = list(words)
        index = min(range(len(wanted)), key=lambda each: len(self._free.get(wanted[each], ())))
        places = self._free.get(wanted[index], [])
        tries = range(bisect_left(places, low + index), bisect_right(places, high - len(wanted) + index))
        for each in (tries if first else tries[::-1])[:_MAX_TRIES]:
            start = places[each] - index
            end = start + len(wanted)
            if self.words[start:end] == wanted and self._taken.find(1, start, end) < 0:
                return Span(start, end)
        return None

    def take(self, words: Sequence[str], within: Span | None = None, *, first: bool = False) -> Span | None:
        """Find the words, and keep any later search from finding them there."""
        span = self.find(words, within, first=first)
        if span:
            self.take_span(span)
        return span

    def take_span(self, span: Span) -> None:
        for position in reversed(range(*span)):
            if not self._taken[position]:
                places = self._free[self.words[position]]
                del places[bisect_left(places, position)]
                self._taken[position] = 1

    def characters(self, span: Span) -> Span:
        """Return the characters that a span of words covers."""
        return Span(self.offsets[span.start], self._ends[span.end - 1])

    def covered_by(self, characters: Span) -> Span:
        """Return the words that begin in a span of characters."""
        return Span(bisect_left(self.offsets, characters.start), bisect_left(self.offsets, characters.end))
