"""One pass over a text, which sorts it into thinking, calls and prose."""

import re
from collections.abc import Callable, Mapping

from turntap.wire.dialects import attempts, markers, setting
from turntap.wire.dialects.blocks import Block
from turntap.wire.dialects.cursor import NAME, THE_END, Cursor, Unreadable
from turntap.wire.dialects.table import DIALECTS
from turntap.wire.types import Json, ToolCall

# Cheap to search for, as each choice starts with a fixed character. _KINDS then says what was found.
TRIGGER = re.compile(
    r"<(?![\s<])|\[(?=\s*+[\w{/])|\{(?!\{\{)|`|◁|\((?<=\w\()|to=|call:|Action|analysis|"
    + "|".join(
        sorted({re.escape(each[:6]) for each in markers.OPENERS + markers.CUES if each[0] not in "<["})
    )
)
_KINDS = re.compile(
    rf"(?P<marker>{markers.OPENER})|(?P<think>{markers.THINK_OPEN})|(?P<think_end>{markers.THINK_CLOSE})"
    rf"|(?P<think_message>{markers.THINK_MESSAGE})|(?P<framing>{markers.FRAMING})|(?P<mark>{markers.MARK})"
    rf"|(?P<joint>{markers.JOINT})|(?P<closer>{markers.CLOSER})"
    r"|(?P<fence>`{3,}+(?P<language>[\w+#-]*+))|(?P<code>`++(?:[^`\n]++`++)?)"
    rf"|(?P<brace>\{{(?=[\s{{]{{0,200}}+(?:[\"'“}}]|\w++\s*+:|\Z)))|(?P<list>\[(?=\s*+(?:\{{|{NAME}\()))"
    rf"|(?P<parenthesis>\()|(?P<tag><(?P<name>{NAME})\s?/?>)|(?P<cue>{markers.CUE})"
)
_CLOSER = re.compile(markers.CLOSER)
_THINK_CLOSE = re.compile(markers.THINK_CLOSE)
_MESSAGE_END = re.compile(
    rf"{markers.MESSAGE_END}|(?=<\|(?:start|channel)\|>)|assistant(?:final|(?=commentary|analysis))"
)
_BEGUN_OPENERS = markers.beginnings(each for each in markers.OPENERS if not each[0].isalpha())
_BEGUN_CLOSERS = {row.name: markers.beginnings(row.closers.splitlines()) for row in DIALECTS}
_ENDS_CLOSED = re.compile(rf"(?:{markers.CLOSER})\Z")
_BEGUN_MARKER = re.compile(r"[<\[\]]")
_LONGEST_MARKER = max(map(len, markers.OPENERS + markers.CLOSERS))
_PLAIN_BEGINNING = 6  # characters of an opener that no ordinary text ends with


class Scan:
    def __init__(self, text: str, tools: Mapping[str, Json]) -> None:
        self.text = text
        self.cursor = Cursor(text, tools, _CLOSER)
        self.calls: list[ToolCall] = []
        self.dialect: str | None = None
        self.fault: Unreadable | None = None
        self.thinking: list[str] = []
        self._prose: list[str] = []
        self._answer: list[str] = []
        self._prose_from = self._answer_from = 0
        self._spoken = False  # the prose so far is not blank

    @property
    def prose(self) -> str:
        return ("".join(self._prose) + self.text[self._prose_from :]).strip()

    @property
    def answer(self) -> str:
        """All but the thinking."""
        return "".join(self._answer) + self.text[self._answer_from :]

    def run(self) -> None:
        text, cursor = self.text, self.cursor
        while hit := TRIGGER.search(text, cursor.pos):
            cursor.spend(3)
            if found := _KINDS.match(text, hit.start()):
                cursor.pos = found.end()
                _HANDLERS[found.lastgroup](self, found)
                cursor.pos = max(cursor.pos, found.end())
            else:
                cursor.pos = hit.end()
        if self._prose_from < len(text):
            self._last_marker()
        if self.fault and _ENDS_CLOSED.search(text.rstrip()[-_LONGEST_MARKER:]):
            self.fault.cut = False  # the model ended the call itself

    def _drop(self, start: int, end: int) -> None:
        """Leaves a stretch out of the prose."""
        if start > self._prose_from:
            before = self.text[self._prose_from : start]
            self._prose.append(before)
            self._spoken = self._spoken or not before.isspace()
        self._prose_from = end

    def _opens_answer(self, start: int) -> bool:
        self._spoken = self._spoken or not THE_END.match(self.text, self._prose_from, start)
        return not self._spoken

    def _keep(self, start: int, block: Block | None) -> None:
        if block is None:
            return
        cursor = self.cursor
        if block.fault and block.fault.cut:
            # What seems cut off may be a sketch within thinking that had no opening tag.
            end = None if self.thinking or self._opens_answer(start) else cursor.find(_THINK_CLOSE)
            cursor.pos = end.start() if end else len(self.text)
        self._drop(start, cursor.pos)
        if block.calls and not self.calls:
            self.dialect = block.dialect
        self.dialect = self.dialect or block.dialect
        self.calls += block.calls
        self.fault = block.fault or self.fault

    def _marked(self, found: re.Match[str]) -> None:
        self.cursor.pos = found.start()
        self._keep(found.start(), attempts.marked(self.cursor))

    def _unmarked(self, start: int) -> bool:
        self.cursor.pos = start
        block = attempts.unmarked(self.cursor, self._opens_answer(start))
        self._keep(start, block)
        return block is not None

    def _joint(self, found: re.Match[str]) -> None:
        start = setting.name_before(self.text, found.start())
        if start is not None and start >= self._prose_from and not setting.words_follow(self.cursor):
            self.cursor.pos = start
            self._keep(start, attempts.marked(self.cursor))

    def _named(self, found: re.Match[str]) -> bool:
        """Reads a call whose markers are gone, which leaves an offered name at the start of a line."""
        self.cursor.spend(3)
        start = setting.offered_name_before(self.cursor, found.start())
        if start is None or start < self._prose_from:
            return False
        return setting.starts_line(self.text, start) and self._unmarked(start)

    def _brace(self, found: re.Match[str]) -> None:
        if not self._named(found):
            self._unmarked(found.start())

    def _tag(self, found: re.Match[str]) -> None:
        if found["name"] in self.cursor.tools:
            self._unmarked(found.start())

    def _cue(self, found: re.Match[str]) -> None:
        start = found.start() - 2 * self.text.endswith("**", 0, found.start())
        if not setting.in_sentence(self.text, start):
            self._unmarked(start)

    def _fence(self, found: re.Match[str]) -> None:
        if not self._named(found):
            start, self.cursor.pos = found.start(), found.end()
            language = found["language"].lower()
            self._keep(start, attempts.fenced(self.cursor, start, language, self._opens_answer(start)))

    def _code(self, found: re.Match[str]) -> None:
        if self._opens_answer(found.start()) and self.cursor.sees(THE_END):
            self.cursor.pos = found.start() + 1
            self._keep(found.start(), attempts.quoted(self.cursor, found.end()))

    def _framing(self, found: re.Match[str]) -> None:
        self._drop(*found.span())
        if not self.calls and "to=" not in found[0]:
            self._drop_from_answer(*found.span())

    def _drop_from_answer(self, start: int, end: int) -> None:
        self._answer.append(self.text[self._answer_from : start])
        self._answer_from = end

    def _closer(self, found: re.Match[str]) -> None:
        if self.calls or self.fault:
            self._drop(*found.span())

    def _think(self, found: re.Match[str], closing: re.Pattern[str] = _THINK_CLOSE) -> None:
        if closing is _THINK_CLOSE and setting.in_sentence(self.text, found.start()):
            return
        end = closing.search(self.text, found.end())
        inner_end, self.cursor.pos = end.span() if end else (len(self.text), len(self.text))
        self.thinking.append(self.text[found.end() : inner_end])
        self._drop(found.start(), self.cursor.pos)
        self._drop_from_answer(found.start(), self.cursor.pos)

    def _think_end(self, found: re.Match[str]) -> None:
        """The template wrote the opening tag, so all that came before was thinking."""
        if self.thinking or (setting.in_sentence(self.text, found.start()) and self._is_named(found)):
            return
        self.thinking.append(self.text[: found.start()])
        self.calls, self.dialect, self.fault, self._prose, self._spoken = [], None, None, [], False
        self._answer.clear()
        self._prose_from = self._answer_from = found.end()

    def _is_named(self, marker: re.Match[str]) -> bool:
        return (
            setting.words_follow(self.cursor)
            and not self.text[marker.end() : marker.end() + 2].strip().isupper()
        )

    def _last_marker(self) -> None:
        """The text may stop within a marker."""
        text = self.text.rstrip()
        for begun in _BEGUN_MARKER.finditer(text, max(self._prose_from, len(text) - _LONGEST_MARKER)):
            tail = text[begun.start() :]
            after_call = bool(self.calls) and not text[self._prose_from : begun.start()].strip()
            if after_call and tail in _BEGUN_CLOSERS[self.dialect or ""]:
                self._drop(begun.start(), len(self.text))
            elif tail in _BEGUN_OPENERS and (after_call or len(tail) >= _PLAIN_BEGINNING):
                self._drop(begun.start(), len(self.text))
                self.fault = Unreadable("a marker is not finished", cut=True)
            else:
                continue
            return


_HANDLERS: dict[str | None, Callable[[Scan, re.Match[str]], object]] = {
    "marker": Scan._marked,
    "mark": Scan._marked,
    "joint": Scan._joint,
    "closer": Scan._closer,
    "think": Scan._think,
    "think_message": lambda scan, found: scan._think(found, _MESSAGE_END),
    "think_end": Scan._think_end,
    "framing": Scan._framing,
    "fence": Scan._fence,
    "code": Scan._code,
    "brace": Scan._brace,
    "list": lambda scan, found: scan._unmarked(found.start()),
    "parenthesis": Scan._named,
    "tag": Scan._tag,
    "cue": Scan._cue,
}
