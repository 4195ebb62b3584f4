"""Watches a reply's text and reasoning as they stream: says from which event to hold, and then which calls they had."""

import re
from collections import deque
from collections.abc import Callable, Sequence

from turntap.channels.stream_filter import ToolCallStreamFilter
from turntap.classify.live_repairs import LiveRepair
from turntap.classify.turn.answer import has_ended, possible_stops
from turntap.classify.turn.corrections import correct_calls
from turntap.classify.turn.validation import schemas_by_name
from turntap.wire.apis.editors.base import FieldChange, ReplyEdit
from turntap.wire.apis.editors.held import FieldKind, ReplyField
from turntap.wire.apis.spec import TextKind, TextPiece
from turntap.wire.apis.translation import allowed_names
from turntap.wire.dialects.markers import find_possible_call
from turntap.wire.json_values import fix_surrogates
from turntap.wire.tools import find_tool, with_aliases
from turntap.wire.types import Reply, Request, ToolCall

_PLAIN_WORDS = re.compile(r"[\w\s,.!?'-]{0,200}")


class TextCallWatcher:
    """Feeds the text to a `ToolCallStreamFilter`, and turns the characters that it holds into events."""

    def __init__(self, get_request: Callable[[], Request], accept_quoted: bool) -> None:
        self._get_request, self._accept_quoted = get_request, accept_quoted
        self._filter: ToolCallStreamFilter | None = None
        self._pieces: list[str] = []
        self._blocks: list[int] = []  # the one that each piece is in
        self._positions: list[int] = []  # of the event that each piece is in
        self._length = 0
        self._unsettled: deque[tuple[int, int]] = deque()  # where an event's words end, and its position
        self._reasoning: list[str] = []
        self._seen: set[tuple[FieldKind, int]] = set()
        self._has_prose = False

    @property
    def first_held(self) -> int | None:
        """The position of the first event that may be part of a call."""
        return self._unsettled[0][1] if self._unsettled else None

    @property
    def may_have_call(self) -> bool:
        """Whether text is held, or there is only reasoning so far."""
        return bool(self._unsettled) or (bool(self._seen) and not self._has_prose)

    def add(self, given: ReplyField, position: int) -> None:
        if given.whole and given[:2] in self._seen:
            return
        self._seen.add(given[:2])
        text: str = given.value
        if given.kind is FieldKind.REASONING:
            self._reasoning.append(text)
            return
        if self._filter or self._pieces or not _is_plain_start(text):
            stream = self._start_filter()
            self._note_prose(stream.feed(text))
            held = stream.held_length
        else:  # the first bytes need not wait for the request to be parsed
            self._has_prose, held = not text.isspace(), 0
        if words := len(text.rstrip()):
            self._unsettled.append((self._length + words, position))
        self._pieces.append(text)
        self._blocks.append(given.number)
        self._positions.append(position)
        self._length += len(text)
        while self._unsettled and self._unsettled[0][0] <= self._length - held:
            self._unsettled.popleft()

    def _start_filter(self) -> ToolCallStreamFilter:
        if self._filter is None:
            request = self._get_request()
            self._filter = ToolCallStreamFilter(
                schemas_by_name(with_aliases(request.tools)),
                enveloped=False,
                json_answer=request.constrained,
                thinking=False,
                accept_quoted=self._accept_quoted,
                offered=request.tools,
            )
            self._note_prose(self._filter.feed("".join(self._pieces)))
        return self._filter

    def _note_prose(self, pieces: list[TextPiece]) -> None:
        self._has_prose = self._has_prose or any(piece.kind is TextKind.TEXT for piece in pieces)

    def hand_over(self, ending: Reply, first_unsent: int, edit: ReplyEdit) -> list[LiveRepair]:
        """Add to `edit` the calls, if there are any to hand over, and the text without them. Return the codes."""
        request, stream = self._get_request(), self._start_filter()
        settled = self._length - stream.held_length
        reasoning, stop = fix_surrogates("".join(self._reasoning)), possible_stops(request, ending)
        rest = stream.close(reasoning, read_calls=True, ended=has_ended(request, ending), stop=stop)
        calls, corrections = correct_calls(
            stream.calls[: None if request.parallel_calls else 1], request.tools
        )
        if not calls or not _is_allowed(calls, request):
            return []
        edit.added_calls = calls
        if stream.calls_in_reasoning:
            return [LiveRepair.CALL_FROM_REASONING, *corrections]
        self._replace_text(settled, "".join(map(_write_inline, rest)), first_unsent, edit)
        return [LiveRepair.CALL_FROM_TEXT, *corrections]

    def _replace_text(self, settled: int, rest: str, first_unsent: int, edit: ReplyEdit) -> None:
        """Put `rest` in place of all the text after its first `settled` characters."""
        old = "".join(self._pieces)
        sent = sum(
            len(piece) for piece, at in zip(self._pieces, self._positions, strict=True) if at < first_unsent
        )
        if sent > settled:  # white space, which the filter holds and we do not
            rest = rest[min(sent - settled, len(rest) - len(rest.lstrip())) :]
        new = old[sent:settled] + rest
        unsent = FieldChange(new, new if old[:sent].strip() or new.strip() else "")
        whole: dict[int, list[str]] = {}
        held: dict[int, list[str]] = {}
        for index, (piece, block) in enumerate(zip(self._pieces, self._blocks, strict=True)):
            if self._positions[index] >= first_unsent:
                piece = unsent.take(piece, is_last=index == len(self._pieces) - 1)
                held.setdefault(block, []).append(piece)
            whole.setdefault(block, []).append(piece)
        for block, pieces in held.items():
            edit.changes[FieldKind.TEXT, block] = FieldChange("".join(whole[block]), "".join(pieces))


def _is_plain_start(text: str) -> bool:
    """Return whether a first piece of text can be no part of a call, whatever the tools are."""
    return bool(_PLAIN_WORDS.fullmatch(text)) and find_possible_call(text) is None


def _write_inline(piece: TextPiece) -> str:
    """Write a piece as text. Thinking that the server left in the text stays there."""
    return piece.text if piece.kind is TextKind.TEXT else f"<think>{piece.text}</think>"


def _is_allowed(calls: Sequence[ToolCall], request: Request) -> bool:
    names = {request.chosen_tool} if request.chosen_tool else allowed_names(request)
    if names is None:
        return True
    return all((tool := find_tool(request.tools, call.name)) and tool.name in names for call in calls)
