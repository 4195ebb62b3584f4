"""Lets a model's text through as it streams, and holds back whatever may be a call."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from turntap.channels.envelope import ANSWER_KEY
from turntap.channels.prose_scanner import ProseScanner
from turntap.classify.turn.handover import decide_handover
from turntap.wire.apis.spec import TextKind, TextPiece
from turntap.wire.dialects import markers
from turntap.wire.dialects.reader import read_text_calls, split_thinking
from turntap.wire.exact_numbers import write_spaced_json
from turntap.wire.json_values import UnreadableError, as_object, fix_surrogates, make_writable, parse_json
from turntap.wire.types import Json, Tool, ToolCall

_SHORT_LENGTH = 200  # longer held text is scanned again only once it has grown by a share, to stay linear
_GROWTH = 1.25
_SLICE = 1000  # characters that are scanned at once
_LONG_ANSWER = 32_000  # one that has all been released as prose is not read again
_THINK_OPEN = re.compile(rf"\s*+(?:{markers.THINK_OPEN})")
_THINK_CLOSE = re.compile(markers.THINK_CLOSE)
_MAYBE_CLOSING = re.compile(r"[<\[◁][^\s]{0,48}\Z")
_MAYBE_THINK_OPEN = re.compile(r"\s*+(?:[<\[◁][^\s]{0,48})?")
_MAYBE_ENVELOPE = re.compile(rf'\s*+\{{\s*+(?:"{ANSWER_KEY}"|(?:"\w*+)?\Z)')
_ANSWER_OPEN = re.compile(rf'\s*+\{{\s*+"{ANSWER_KEY}"\s*+:\s*+"')
_WHOLE_CHARACTERS = re.compile(  # of a JSON string; the first half of a surrogate pair waits for the second
    r'(?:[^"\\]++|\\["\\/bfnrt]|\\u(?![dD][89abAB])[0-9a-fA-F]{4}|\\u[dD][89abAB][0-9a-fA-F]{2}'
    r"(?:\\u[dD][c-fC-F][0-9a-fA-F]{2}|(?=[^\\]|\\[^u]|\\u[^dD])))*+"
)


class ToolCallStreamFilter:
    """Splits streamed text into reasoning, prose and calls. `decide_handover` picks the calls, from the whole text.

    `_state` is a method. It releases what it can from `_held`, and returns whether the state should run again.
    """

    def __init__(
        self,
        tools: Mapping[str, Json],
        enveloped: bool,
        json_answer: bool,
        thinking: bool,
        *,
        accept_quoted: bool = False,
        offered: Sequence[Tool] | None = None,
    ) -> None:
        """Start a reply. `json_answer`: the client wants JSON. `thinking`: the prompt ends with a think tag.

        `accept_quoted` and `offered` are as for `decide_handover`.
        """
        self._tools, self._enveloped, self._json_answer = tools, enveloped, json_answer
        self._accept_quoted, self._offered = accept_quoted, offered
        self._state: Callable[[], bool] = self._in_thinking if thinking else self._at_start
        self._scanner = ProseScanner(tools, accept_quoted)
        self._held = ""
        self._space: list[str] = []  # before `_held`. It is dropped if a call follows
        self._unscanned: list[str] = []
        self._until_next_scan = 0  # in characters
        self._ready: list[TextPiece] = []
        self._prose: list[str] = []
        self._reasoning: list[str] = []
        self.held_length = 0  # how many characters, at the end of all that was fed, have not gone out
        self.calls: Sequence[ToolCall] = ()
        self.calls_in_reasoning = False

    def feed(self, text: str) -> list[TextPiece]:
        """Take more text, and return the pieces that can go out now."""
        self.held_length += len(text)
        for start in range(0, len(text), _SLICE):
            self._unscanned.append(text[start : start + _SLICE])
            self._until_next_scan -= len(self._unscanned[-1])
            if self._until_next_scan <= 0:
                self._scan()
        return self._take_pieces()

    def close(
        self, reasoning: str, *, read_calls: bool, ended: bool = False, stop: Sequence[str] = ()
    ) -> list[TextPiece]:
        """Return the last pieces, and set `calls`. Without `read_calls`, all that was held is text.

        `ended` and `stop` are as for `read_text_calls`.
        """
        self._scan()
        if self._state == self._in_thinking:
            self._release_thinking(len(self._held))
        if self._state not in (self._in_answer, self._after_answer):
            self._held = "".join(self._space) + self._held
            if read_calls and not self._unwrap_answer():
                self._take_out_calls(reasoning, ended, stop)
            self._emit(TextKind.TEXT, self._held)
        self._held, self._space, self.held_length = "", [], 0
        return self._take_pieces()

    def _scan(self) -> None:
        self._held += "".join(self._unscanned)
        self._unscanned.clear()
        while self._state():
            pass
        self._until_next_scan = int(len(self._held) * (_GROWTH - 1)) if len(self._held) > _SHORT_LENGTH else 0

    def _take(self, size: int) -> str:
        taken, self._held = self._held[:size], self._held[size:]
        self.held_length -= len(taken)
        return taken

    def _at_start(self) -> bool:
        if not self._reasoning and (found := _THINK_OPEN.match(self._held)):
            self._take(found.end())
            self._state = self._in_thinking
            return True
        if self._enveloped and not self._json_answer and (found := _ANSWER_OPEN.match(self._held)):
            self._take(found.end())
            self._state = self._in_answer
            return True
        if self._reasoning:
            self._take(len(self._held) - len(self._held.lstrip()))
        if _MAYBE_THINK_OPEN.fullmatch(self._held) or (self._enveloped and _MAYBE_ENVELOPE.match(self._held)):
            return False
        self._state = self._in_prose
        return True

    def _in_thinking(self) -> bool:
        if end := _THINK_CLOSE.search(self._held):
            self._release_thinking(end.start())
            self._take(len(end[0]))
            self._state = self._at_start
            return True
        begun = _MAYBE_CLOSING.search(self._held, max(len(self._held) - _SHORT_LENGTH, 0))
        self._release_thinking(begun.start() if begun else len(self._held))
        return False

    def _release_thinking(self, size: int) -> None:
        self._reasoning.append(self._take(size))  # even if it is empty: there is no second thinking
        self._emit(TextKind.REASONING, self._reasoning[-1])

    def _in_answer(self) -> bool:
        found = _WHOLE_CHARACTERS.match(self._held)
        written = found[0] if found else ""
        self._emit(TextKind.TEXT, fix_surrogates(json.loads(f'"{written}"', strict=False)))
        self._take(len(written))
        if self._held.startswith('"'):
            self._state = self._after_answer
        elif len(self._held) >= len(r"\ud83d\ude00"):  # an escape that JSON does not have
            self._emit(TextKind.TEXT, self._take(1))
            return True
        return False

    def _after_answer(self) -> bool:
        self._take(len(self._held))
        return False

    def _in_prose(self) -> bool:
        size = self._scanner.scan(self._held)
        cleared, self._held = self._held[:size], self._held[size:]
        if words := cleared.rstrip():
            self._prose.append("".join(self._space) + words)
            self._emit(TextKind.TEXT, self._prose[-1])
            self.held_length -= len(self._prose[-1])
            self._space.clear()
        self._space.append(cleared[len(words) :])
        return False

    def _unwrap_answer(self) -> bool:
        """Take a final answer in the client's own response format out of its envelope. Say whether there is one."""
        with suppress(UnreadableError):
            envelope = as_object(make_writable(parse_json(self._held))) if self._enveloped else {}
            if ANSWER_KEY in envelope:
                self._held = write_spaced_json(envelope[ANSWER_KEY])
                return True
        return False

    def _take_out_calls(self, reasoning: str, ended: bool, stop: Sequence[str]) -> None:
        """Set `calls`, and leave in `_held` what is text."""
        released = fix_surrogates("".join(self._prose))
        if len(released) > _LONG_ANSWER and not self._held.strip():
            return
        text, reasoning = released + fix_surrogates(self._held), reasoning + "".join(self._reasoning)
        if self._reasoning and self._state != self._in_thinking and not text.strip():
            stop = ()  # the output went on after the thinking
        handover = decide_handover(
            text,
            self._tools,
            reasoning,
            ended=ended,
            stop=stop,
            accept_quoted=self._accept_quoted,
            offered=self._offered,
        )
        self.calls, self.calls_in_reasoning = handover.calls or (), handover.in_reasoning
        found = read_text_calls(text, self._tools) if handover.found.in_thinking else handover.found
        dropped = [] if handover.in_reasoning else [(span.start, span.end) for span in handover.spans]
        if dropped or not found.spans:
            dropped += found.framing
        if found.thoughts:
            dropped += found.thoughts
            self._emit(TextKind.REASONING, split_thinking(self._held)[0])
        if dropped:
            rest = _remove_stretches(text, dropped, len(released)).rstrip()
            self._held = rest if released else rest.lstrip()

    def _emit(self, kind: TextKind, text: str) -> None:
        if text:
            self._ready.append(TextPiece(kind, text))

    def _take_pieces(self) -> list[TextPiece]:
        pieces, self._ready = self._ready, []
        return pieces


def _remove_stretches(text: str, stretches: list[tuple[int, int]], position: int) -> str:
    """Return the text from `position` on, less these stretches."""
    kept = []
    for start, end in sorted(stretches):
        kept.append(text[position:start])
        position = max(position, end)
    return "".join(kept) + text[position:]


def extract_answer(text: str, enveloped: bool) -> str:
    """Return a whole answer as a harness would keep it: without thinking, and out of its envelope."""
    stream = ToolCallStreamFilter({}, enveloped, json_answer=False, thinking=False)
    pieces = stream.feed(text) + stream.close("", read_calls=False)
    return "".join(piece.text for piece in pieces if piece.kind is TextKind.TEXT)
