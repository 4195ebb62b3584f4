"""Finds where a request's messages, calls, results and reasoning are in its prompt."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from turntap.classify.prompt.words import PromptWords, Span, split_words
from turntap.wire.dialects.reader import split_thinking
from turntap.wire.types import Message

_MIN_DISTINCT_WORDS = 4  # fewer may match by chance, so they are looked for only between their neighbours
_MIN_WORDS_OF_A_PART = 8
_MAX_EDITED_WORDS = 16  # servers and templates remove switches and billing headers


class PieceKind(Enum):
    """What a piece is to its message."""

    TEXT = "text"
    REASONING = "reasoning"
    CALL_NAME = "call"
    ARGUMENT = "argument"


@dataclass(slots=True)
class Piece:
    """A text of the history that a template renders in one place."""

    kind: PieceKind
    text: str
    message: int  # its position
    group: int | None  # a template keeps the order of groups, but not the order within one. None: it may move
    call: int = 0  # its position in the message
    words: list[str] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)  # of the prompt's words

    @property
    def missing_words(self) -> int:
        """How many of its words are not in the prompt. A small edit counts as none."""
        found = sum(end - start for start, end in self.spans)
        missing = len(self.words) - found
        return 0 if missing <= min(_MAX_EDITED_WORDS, found) else missing


def split_history(messages: Sequence[Message]) -> list[Piece]:
    """Return the pieces that have words, in the history's order."""
    pieces, group, was_assistant = [], 0, False
    for position, message in enumerate(messages):
        is_assistant = message.role == "assistant"
        if message.role == "system":
            pieces.append(Piece(PieceKind.TEXT, message.text, position, None))
            continue
        group, was_assistant = group + (is_assistant != was_assistant), is_assistant
        thinking, text = split_thinking(message.text) if is_assistant else ("", message.text)
        pieces.append(Piece(PieceKind.REASONING, message.reasoning or thinking, position, group))
        pieces.append(Piece(PieceKind.TEXT, text, position, group))
        for index, call in enumerate(message.calls):
            pieces.append(Piece(PieceKind.CALL_NAME, call.name, position, group, index))
            pieces += (
                Piece(PieceKind.ARGUMENT, each, position, group, index) for each in _texts(call.arguments)
            )
    for piece in pieces:
        piece.words = split_words(piece.text)
    return [piece for piece in pieces if piece.words]


def _texts(value: Any) -> Iterator[str]:
    """Yield the strings in a call's arguments. Each template writes numbers and booleans in its own way."""
    if type(value) is str:
        yield value
    elif type(value) in (dict, list):
        for member in value.values() if type(value) is dict else value:
            yield from _texts(member)


class HistoryPlacer:
    """Places pieces, the longest first, since a long one may quote a short one.

    Of equal pieces the latest goes first, since a server drops the oldest.
    """

    def __init__(self, prompt: PromptWords, pieces: Sequence[Piece]) -> None:
        self._prompt = prompt
        self._pieces = sorted(pieces, key=lambda piece: (-len(piece.words), -piece.message, -piece.call))
        self._groups: list[int] = []  # those with a long piece in place
        self._extents: dict[int, Span] = {}

    def place_long_pieces(self) -> None:
        long = [piece for piece in self._pieces if len(piece.words) >= _MIN_DISTINCT_WORDS]
        for piece in long:
            self._place(piece, self._window(piece))
            if piece.spans and piece.group is not None:
                self._extend_group(piece.group, piece.spans[0])
        for piece in long:  # a template may move or edit a text
            if not piece.spans and piece.kind is PieceKind.TEXT:
                self._place(piece, self._prompt.whole)
        for piece in long:
            if not piece.spans:
                self._place_lines(piece)

    def place_short_pieces(self) -> None:
        for piece in self._pieces:
            if len(piece.words) < _MIN_DISTINCT_WORDS:
                self._place(piece, self._window(piece))

    @property
    def extent(self) -> Span:
        """From the first long piece of the conversation to the last."""
        if not self._groups:
            return Span(0, 0)
        return Span(self._extents[self._groups[0]].start, self._extents[self._groups[-1]].end)

    def _place(self, piece: Piece, window: Span) -> None:
        is_first = piece.group is None
        span = self._prompt.take(piece.words, window, first=is_first)
        if not span and "\n" in piece.text:  # some servers join a message's parts with nothing between
            joined = split_words(piece.text.replace("\n", ""))
            if span := self._prompt.take(joined, window, first=is_first):
                piece.words = joined
        piece.spans = [span] if span else []

    def _place_lines(self, piece: Piece) -> None:
        """Place what there is of a piece, line by line. A line's outer words may be joined to the next line's."""
        window, spans = self._window(piece), list[Span]()
        for line in piece.text.splitlines():
            words = split_words(line)
            is_long = len(words) >= _MIN_DISTINCT_WORDS
            if not is_long and not spans:
                continue
            near = window if is_long else Span(window.start, min(window.end, window.start + len(words) + 2))
            span = self._prompt.find(words, near, first=True)
            if not span and is_long and (inner := self._prompt.find(words[1:-1], near, first=True)):
                span = Span(max(inner.start - 1, near.start), min(inner.end + 1, near.end))
            if span:
                spans.append(span)
                window = Span(span.end, window.end)
        if sum(end - start for start, end in spans) >= min(_MIN_WORDS_OF_A_PART, len(piece.words) * 0.75):
            piece.spans = spans
            for span in spans:
                self._prompt.take_span(span)

    def _window(self, piece: Piece) -> Span:
        """Return the words between the groups that are in place before and after the piece's own."""
        start, end = self._prompt.whole
        if piece.group is not None:
            before, after = bisect_left(self._groups, piece.group), bisect_right(self._groups, piece.group)
            start = self._extents[self._groups[before - 1]].end if before else start
            end = self._extents[self._groups[after]].start if after < len(self._groups) else end
        return Span(start, end)

    def _extend_group(self, group: int, span: Span) -> None:
        if group not in self._extents:
            insort(self._groups, group)
        known = self._extents.get(group, span)
        self._extents[group] = Span(min(known.start, span.start), max(known.end, span.end))
