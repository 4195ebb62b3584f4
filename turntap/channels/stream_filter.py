"""Lets a model's text through as it streams, and holds back whatever may be a call."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from turntap.channels.envelope import ANSWER_KEY
from turntap.classify.turn.handover import decide_handover
from turntap.wire.apis.spec import TextKind, TextPiece
from turntap.wire.dialects import markers
from turntap.wire.dialects.reader import read_text_calls, split_thinking
from turntap.wire.exact_numbers import write_spaced_json
from turntap.wire.json_values import UnreadableError, as_object, fix_surrogates, make_writable, parse_json
from turntap.wire.types import Json, Tool, ToolCall

_SHORT_LENGTH = 200  # longer held text is scanned again only once it has grown by a share, to stay linear
_GROWTH = 1.25
_THINK_OPEN = re.compile(rf"\s*+(?:{markers.THINK_OPEN})")
_THINK_CLOSE = re.compile(markers.THINK_CLOSE)
_MAYBE_CLOSING = re.compile(r"[<\[◁][^\s]{0,48}\Z")
_OPENER = re.compile(markers.OPENER)
_ANSWER_OPEN = re.compile(rf'\s*+\{{\s*+"{ANSWER_KEY}"\s*+:\s*+"')
_WHOLE_CHARACTERS = re.compile(  # of a JSON string; the first half of a surrogate pair waits for the second
    r'(?:[^"\\]++|\\["\\/bfnrt]|\\u(?![dD][89abAB])[0-9a-fA-F]{4}|\\u[dD][89abAB][0-9a-fA-F]{2}'
    r"(?:\\u[dD][c-fC-F][0-9a-fA-F]{2}|(?=[^\\]|\\[^u]|\\u[^dD])))*+"
)
_BRACKETS = (("{", "}"), ("[", "]"), ("(", ")"))


class ToolCallStreamFilter:
    """Splits streamed text into reasoning, prose and calls.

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
        """Start a reply. `json_answer`: the client wants JSON. `thinking`: the prompt ends with a think tag."""
        self._accept_quoted, self._offered = accept_quoted, offered
        self.calls_in_reasoning = False
        self._tools, self._enveloped, self._json_answer = tools, enveloped, json_answer
        self._state: Callable[[], bool] = self._in_thinking if thinking else self._at_start
        self._held = ""
        self._unscanned: list[str] = []
        self._until_next_scan = 0  # in characters
        self._ready: list[TextPiece] = []
        self._prose: list[str] = []
        self._reasoning: list[str] = []
        self.calls: Sequence[ToolCall] = ()

    def feed(self, text: str) -> list[TextPiece]:
        """Take more text, and return the pieces that can go out now."""
        self._unscanned.append(text)
        self._until_next_scan -= len(text)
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
            self._release(TextKind.REASONING, len(self._held))
        if self._state not in (self._in_answer, self._after_answer):
            if read_calls and not self._unwrap_answer():
                self.calls = self._read_calls(reasoning, ended, stop)
            self._release(TextKind.TEXT, len(self._held))
        return self._take_pieces()

    def _scan(self) -> None:
        self._held += "".join(self._unscanned)
        self._unscanned.clear()
        while self._state():
            pass
        self._until_next_scan = int(len(self._held) * (_GROWTH - 1)) if len(self._held) > _SHORT_LENGTH else 0

    def _at_start(self) -> bool:
        if not self._reasoning and (found := _THINK_OPEN.match(self._held)):
            self._held, self._state = self._held[found.end() :], self._in_thinking
            return True
        if self._enveloped and not self._json_answer and (found := _ANSWER_OPEN.match(self._held)):
            self._held, self._state = self._held[found.end() :], self._in_answer
            return True
        if self._reasoning:
            self._held = self._held.lstrip()
        self._in_prose()
        if self._prose:
            self._state = self._in_prose
        return False

    def _in_thinking(self) -> bool:
        if end := _THINK_CLOSE.search(self._held):
            self._release(TextKind.REASONING, end.start())
            self._reasoning.append("")  # even where it was empty, thinking is over
            self._held, self._state = self._held[len(end[0]) :], self._at_start
            return True
        begun = _MAYBE_CLOSING.search(self._held, max(len(self._held) - _SHORT_LENGTH, 0))
        self._release(TextKind.REASONING, begun.start() if begun else len(self._held))
        return False

    def _in_answer(self) -> bool:
        found = _WHOLE_CHARACTERS.match(self._held)
        written = found[0] if found else ""
        self._emit(TextKind.TEXT, fix_surrogates(json.loads(f'"{written}"', strict=False)))
        self._held = self._held[len(written) :]
        if self._held.startswith('"'):
            self._state = self._after_answer
        elif len(self._held) >= len(r"\ud83d\ude00"):  # an escape that JSON does not have
            self._emit(TextKind.TEXT, self._held[0])
            self._held = self._held[1:]
            return True
        return False

    def _after_answer(self) -> bool:
        self._held = ""
        return False

    def _in_prose(self) -> bool:
        if not self._release_plain_text() and (end := self._find_settled_end()):
            self._release(TextKind.TEXT, end)
            self._release_plain_text()
        return False

    def _release_plain_text(self) -> bool:
        """Release what comes before any opener, and say whether there is none. Space waits for what follows."""
        last = self._prose[-1][-1] if self._prose else "."
        lead = "" if last in ".!?" else ","  # tells the search that no line starts here
        opener = markers.find_possible_call(lead + self._held)
        plain = self._held if opener is None else self._held[: opener - len(lead)]
        self._release(TextKind.TEXT, len(plain.rstrip()))
        return opener is None

    def _find_settled_end(self) -> int:
        """Return the end of the held paragraphs that have turned out to be ordinary, such as a block of code."""
        paragraphs = self._held[: max(self._held.rfind("\n\n"), 0)].rstrip()
        if not paragraphs or paragraphs.count("```") % 2 or _OPENER.search(paragraphs):
            return 0
        if any(paragraphs.count(opening) > paragraphs.count(closing) for opening, closing in _BRACKETS):
            return 0
        found = read_text_calls(paragraphs, self._tools)
        is_prose = found.prose == paragraphs.strip() and not (found.calls or found.broken)
        return len(paragraphs) if is_prose else 0

    def _unwrap_answer(self) -> bool:
        """Take a final answer in the client's own response format out of its envelope. Say whether there is one."""
        with suppress(UnreadableError):
            envelope = as_object(make_writable(parse_json(self._held))) if self._enveloped else {}
            if ANSWER_KEY in envelope:
                self._held = write_spaced_json(envelope[ANSWER_KEY])
                return True
        return False

    def _read_calls(self, reasoning: str, ended: bool, stop: Sequence[str]) -> Sequence[ToolCall]:
        """Read the whole text, as for the verdict. What is no readable call stays in `_held`."""
        released = "".join(self._prose)
        text, reasoning = released + self._held, reasoning + "".join(self._reasoning)
        if self._reasoning and self._state != self._in_thinking and not text.strip():
            stop = ()  # the output went on after the thinking
        found = read_text_calls(text, self._tools, reasoning, ended=ended, stop=stop)
        handover = decide_handover(
            text,
            self._tools,
            reasoning,
            ended=ended,
            stop=stop,
            accept_quoted=self._accept_quoted,
            offered=self._offered,
        )
        if handover.withheld:
            return ()
        self.calls_in_reasoning = handover.in_reasoning
        if found.prose == text.strip():
            return found.calls
        if split_thinking(text)[0]:  # what was released may show that a held think tag is only quoted
            self._emit(TextKind.REASONING, split_thinking(self._held)[0])
        broken = self._find_broken_call() if found.broken else ""
        if found.prose.startswith(released.lstrip()):
            self._held = found.prose.removeprefix(released.lstrip())
        else:
            self._held = read_text_calls(self._held, self._tools).prose
        self._held += f"\n{broken}" if broken and (released or self._held) else broken
        return found.calls

    def _find_broken_call(self) -> str:
        start = max((opener.start() for opener in _OPENER.finditer(self._held)), default=0)
        last = read_text_calls(self._held[start:], self._tools)
        return (self._held[start:] if last.broken else self._held).strip()

    def _release(self, kind: TextKind, size: int) -> None:
        self._emit(kind, self._held[:size])
        self._held = self._held[size:]

    def _emit(self, kind: TextKind, text: str) -> None:
        if text:
            self._ready.append(TextPiece(kind, text))
            released = self._prose if kind is TextKind.TEXT else self._reasoning
            released.append(text)

    def _take_pieces(self) -> list[TextPiece]:
        pieces, self._ready = self._ready, []
        return pieces


def extract_answer(text: str, enveloped: bool) -> str:
    """Return a whole answer as a harness would keep it: without thinking, and out of its envelope."""
    stream = ToolCallStreamFilter({}, enveloped, json_answer=False, thinking=False)
    pieces = stream.feed(text) + stream.close("", read_calls=False)
    return "".join(piece.text for piece in pieces if piece.kind is TextKind.TEXT)
