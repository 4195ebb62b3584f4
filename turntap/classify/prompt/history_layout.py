"""Finds where a request's messages, calls, results and reasoning are in its prompt."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain
from typing import Any

from turntap.classify.prompt.words import PromptWords, Span, split_words
from turntap.wire.dialects.reader import split_thinking
from turntap.wire.types import Message

_MIN_DISTINCT_WORDS = 4  # fewer may match by chance, so they are looked for only between their neighbours
_MIN_WORDS_OF_A_PART = 8
_MAX_WORDS_BETWEEN_LINES = 6
_MAX_EDITED_WORDS = 2  # a template may remove a switch such as /no_think
_BILLING_HEADER = "x-anthropic-billing-header:"  # a line that servers remove or edit


class PieceKind(Enum):
    """What a piece is to its message."""

    TEXT = auto()
    REASONING = auto()
    CALL_NAME = auto()
    ARGUMENT = auto()


@dataclass(slots=True)
class Piece:
    """A text of the history that a template renders in one place."""

    kind: PieceKind
    text: str
    message: int  # its position
    group: int | None  # a template keeps the order of groups, but not the order within one. None: it may move
    call: int = 0  # its position in the message
    is_users: bool = False
    words: list[str] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)  # of the prompt's words
    missing_words: int = 0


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
        pieces.append(Piece(PieceKind.TEXT, text, position, group, is_users=message.role == "user"))
        for index, call in enumerate(message.calls):
            pieces.append(Piece(PieceKind.CALL_NAME, call.name, position, group, index))
            pieces += (
                Piece(PieceKind.ARGUMENT, each, position, group, index) for each in _texts(call.arguments)
            )
    for piece in pieces:
        piece.words = split_words(piece.text)
        piece.missing_words = len(piece.words)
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

    Of equal pieces the latest goes first, since a server drops the oldest. `users_first` overrides that.
    """

    def __init__(self, prompt: PromptWords, pieces: Sequence[Piece], *, users_first: bool) -> None:
        self._prompt = prompt
        self._pieces = sorted(
            pieces,
            key=lambda each: (-len(each.words), users_first and not each.is_users, -each.message, -each.call),
        )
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
        for length in reversed(range(1, _MIN_DISTINCT_WORDS)):
            short = [piece for piece in self._pieces if len(piece.words) == length]
            for piece in short:
                self._place(piece, self._window(piece))
            for piece in short:  # a template may put a result between a call and the text that came with it
                if not piece.spans and piece.kind is PieceKind.TEXT:
                    self._place(piece, self._window(piece, skipping=1))
        self._return_echoed_arguments()

    def _return_echoed_arguments(self) -> None:
        """Where a result repeats an argument and the prompt has the text once, give it to the call that is there."""
        names = {
            (each.message, each.call)
            for each in self._pieces
            if each.kind is PieceKind.CALL_NAME and each.spans
        }
        texts = {
            (each.group, *each.words): each
            for each in self._pieces
            if each.kind is PieceKind.TEXT and each.spans
        }
        for piece in self._pieces:
            is_missing = (
                piece.kind is PieceKind.ARGUMENT and not piece.spans and (piece.message, piece.call) in names
            )
            if is_missing and (echo := texts.pop(((piece.group or 0) + 1, *piece.words), None)):
                piece.spans, piece.missing_words, echo.spans, echo.missing_words = (
                    echo.spans,
                    0,
                    [],
                    len(echo.words),
                )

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
            span = self._prompt.take(split_words(piece.text.replace("\n", "")), window, first=is_first)
        if span:
            piece.spans, piece.missing_words = [span], 0

    def _place_lines(self, piece: Piece) -> None:
        """Place what there is of a piece, line by line."""
        window, spans, found = self._window(piece), list[Span](), 0
        lines = [
            split_words(line) for line in piece.text.splitlines() if not line.startswith(_BILLING_HEADER)
        ]
        total = sum(map(len, lines))
        opening = next(
            (at for at, words in enumerate(lines) if len(words) >= _MIN_DISTINCT_WORDS), len(lines)
        )
        # Short lines at the start could match anywhere, so they go with the first long one.
        for words in [list(chain.from_iterable(lines[: opening + 1])), *lines[opening + 1 :]]:
            is_loose = len(words) >= min(_MIN_DISTINCT_WORDS, total)
            near = (
                window
                if is_loose
                else Span(window.start, window.start + len(words) + _MAX_WORDS_BETWEEN_LINES)
            )
            span = self._prompt.find(words, near, first=True)
            # Its outer words may be joined to its neighbours'.
            if not span and len(words) > _MIN_DISTINCT_WORDS:
                span = self._prompt.find(words[1:-1], near, first=True)
            if span:
                spans.append(span)
                window, found = Span(span.end, window.end), found + len(words)
        if spans and found >= min(_MIN_WORDS_OF_A_PART, total - _MAX_EDITED_WORDS):
            is_whole = total - found <= _MAX_EDITED_WORDS + len(lines) // 20  # short lines are lost at joints
            piece.spans, piece.missing_words = spans, 0 if is_whole else total - found
            for span in spans:
                self._prompt.take_span(span)

    def _window(self, piece: Piece, skipping: int = 0) -> Span:
        """Return the words between the groups in place around the piece's own, `skipping` some on each side."""
        start, end = self._prompt.whole
        if piece.group is not None:
            before = bisect_left(self._groups, piece.group) - 1 - skipping
            after = bisect_right(self._groups, piece.group) + skipping
            start = self._extents[self._groups[before]].end if before >= 0 else start
            end = self._extents[self._groups[after]].start if after < len(self._groups) else end
        return Span(start, end)

    def _extend_group(self, group: int, span: Span) -> None:
        if group not in self._extents:
            insort(self._groups, group)
        known = self._extents.get(group, span)
        self._extents[group] = Span(min(known.start, span.start), max(known.end, span.end))
