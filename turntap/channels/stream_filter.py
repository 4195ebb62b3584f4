"""Letting a model's words through as they come, and holding back whatever may be a call."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from turntap.channels.envelope import ANSWER_KEY
from turntap.wire.dialects import TextCalls, first_opener, markers, read_text_calls, split_thinking
from turntap.wire.json_values import UnreadableError, as_object, fix_surrogates, make_writable, parse_json
from turntap.wire.types import Json, ToolCall
from turntap.wire.writers.reply import Part, Piece

_SHORT = 200  # a longer stretch is looked at again only once it has grown by a share, which keeps us linear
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
_PAIRS = (("{", "}"), ("[", "]"), ("(", ")"))


class ToolCallStreamFilter:
    """Each `_in_` method is a state. It takes what it can from `_held`, and says whether to go on."""

    def __init__(
        self, tools: Mapping[str, Json], *, enveloped: bool, json_answer: bool, thinking: bool
    ) -> None:
        """`thinking`: the prompt ends with the tag that opens it."""
        self._tools, self._enveloped, self._json_answer = tools, enveloped, json_answer
        self._state: Callable[[], bool] = self._in_thinking if thinking else self._in_opening
        self._held = ""
        self._fresh: list[str] = []
        self._wait = 0  # characters until the next look
        self._pieces: list[Piece] = []
        self._prose: list[str] = []
        self._thought: list[str] = []

    def feed(self, text: str) -> list[Piece]:
        self._fresh.append(text)
        self._wait -= len(text)
        if self._wait <= 0:
            self._look()
        return self._take()

    def close(
        self, reasoning: str, *, read_calls: bool, ended: bool = False
    ) -> tuple[list[Piece], Sequence[ToolCall]]:
        """The rest, and the calls. Without `read_calls`, all that was held is text.

        `ended` says that the model stopped by itself.
        """
        self._look()
        calls: Sequence[ToolCall] = ()
        if self._state == self._in_thinking:
            self._pass(Part.REASONING, len(self._held))
        if self._state in (self._in_answer, self._in_epilogue):
            return self._take(), calls
        if read_calls and not self._unwrap():
            calls = self._read_calls(reasoning, ended)
        self._pass(Part.TEXT, len(self._held))
        return self._take(), calls

    def _look(self) -> None:
        self._held += "".join(self._fresh)
        self._fresh.clear()
        while self._state():
            pass
        self._wait = int(len(self._held) * (_GROWTH - 1)) if len(self._held) > _SHORT else 0

    def _in_opening(self) -> bool:
        if not self._thought and (found := _THINK_OPEN.match(self._held)):
            self._held, self._state = self._held[found.end() :], self._in_thinking
            return True
        if self._enveloped and not self._json_answer and (found := _ANSWER_OPEN.match(self._held)):
            self._held, self._state = self._held[found.end() :], self._in_answer
            return True
        if self._thought:
            self._held = self._held.lstrip()
        self._in_prose()
        if self._prose:
            self._state = self._in_prose
        return False

    def _in_thinking(self) -> bool:
        if end := _THINK_CLOSE.search(self._held):
            self._pass(Part.REASONING, end.start())
            self._thought.append("")  # even where it was empty, thinking is over
            self._held, self._state = self._held[len(end[0]) :], self._in_opening
            return True
        begun = _MAYBE_CLOSING.search(self._held, max(len(self._held) - _SHORT, 0))
        self._pass(Part.REASONING, begun.start() if begun else len(self._held))
        return False

    def _in_answer(self) -> bool:
        found = _WHOLE_CHARACTERS.match(self._held)
        written = found[0] if found else ""
        self._say(Part.TEXT, fix_surrogates(json.loads(f'"{written}"', strict=False)))
        self._held = self._held[len(written) :]
        if self._held.startswith('"'):
            self._state = self._in_epilogue
        elif len(self._held) >= len(r"\ud83d\ude00"):  # an escape that JSON does not have
            self._say(Part.TEXT, self._held[0])
            self._held = self._held[1:]
            return True
        return False

    def _in_epilogue(self) -> bool:
        self._held = ""
        return False

    def _in_prose(self) -> bool:
        if not self._pass_plain() and (end := self._settled_end()):
            self._pass(Part.TEXT, end)
            self._pass_plain()
        return False

    def _pass_plain(self) -> bool:
        """Passes what comes before any opener, and says whether there is none. Space waits for what follows."""
        last = self._prose[-1][-1] if self._prose else "."
        lead = "" if last in ".!?" else ","  # tells the search that no line starts here
        opener = first_opener(lead + self._held)
        plain = self._held if opener is None else self._held[: opener - len(lead)]
        self._pass(Part.TEXT, len(plain.rstrip()))
        return opener is None

    def _settled_end(self) -> int:
        """The end of the paragraphs that have turned out to be ordinary, such as a block of code."""
        stretch = self._held[: max(self._held.rfind("\n\n"), 0)].rstrip()
        if not stretch or stretch.count("```") % 2 or _OPENER.search(stretch):
            return 0
        if any(stretch.count(opening) > stretch.count(closing) for opening, closing in _PAIRS):
            return 0
        found = read_text_calls(stretch, self._tools)
        return len(stretch) if found.prose == stretch.strip() and not (found.calls or found.broken) else 0

    def _unwrap(self) -> bool:
        """A final answer in the client's own response format."""
        with suppress(UnreadableError):
            if self._enveloped and ANSWER_KEY in (
                envelope := as_object(make_writable(parse_json(self._held)))
            ):
                self._held = json.dumps(envelope[ANSWER_KEY], ensure_ascii=False)
                return True
        return False

    def _read_calls(self, reasoning: str, ended: bool) -> Sequence[ToolCall]:
        """The whole text is read, as for the verdict. What is no readable call stays in `_held`."""
        passed = "".join(self._prose)
        found = read_text_calls(
            passed + self._held, self._tools, reasoning + "".join(self._thought), ended=ended
        )
        if any(call.arguments is None for call in found.calls) or (found.broken and not found.calls):
            return ()
        if found.prose == (passed + self._held).strip():
            return found.calls
        self._say(Part.REASONING, split_thinking(self._held)[0])
        broken = self._broken_part() if found.broken else ""
        self._held = self._rest_of(found, passed.lstrip())
        self._held += f"\n{broken}" if broken and (passed or self._held) else broken
        return found.calls

    def _rest_of(self, found: TextCalls, passed: str) -> str:
        if found.prose.startswith(passed):
            return found.prose[len(passed) :]
        return read_text_calls(self._held, self._tools).prose

    def _broken_part(self) -> str:
        start = max((opener.start() for opener in _OPENER.finditer(self._held)), default=0)
        last = read_text_calls(self._held[start:], self._tools)
        return (self._held[start:] if last.broken else self._held).strip()

    def _pass(self, part: Part, size: int) -> None:
        self._say(part, self._held[:size])
        self._held = self._held[size:]

    def _say(self, part: Part, text: str) -> None:
        if text:
            self._pieces.append(Piece(part, text))
            (self._prose if part is Part.TEXT else self._thought).append(text)

    def _take(self) -> list[Piece]:
        pieces, self._pieces = self._pieces, []
        return pieces
