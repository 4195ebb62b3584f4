"""Walks a text once, from marker to marker, and notes where its calls, its thinking and its prose are."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from turntap.wire.dialects import blocks, markers
from turntap.wire.dialects.blocks import CallBlock
from turntap.wire.dialects.cursor import NAME, TEXT_END, BrokenText, Cursor
from turntap.wire.dialects.table import DIALECTS
from turntap.wire.types import Json, ToolCall

_WORD_OPENERS = {re.escape(each[:6]) for each in markers.OPENERS + markers.CUES if each[0] not in "<["}
# Cheap to search for, as each choice starts with a fixed character. _TOKEN then says what was found.
TRIGGER = re.compile(
    r"<(?![\s<])|\[(?=\s*+[\w{/])|\{(?!\{\{)|`|◁|\((?<=\w\()|to=|call:|Action|analysis|"
    + "|".join(sorted(_WORD_OPENERS))
)
_TOKEN = re.compile(
    rf"(?P<marker>{markers.OPENER})|(?P<think>{markers.THINK_OPEN})|(?P<think_end>{markers.THINK_CLOSE})"
    rf"|(?P<think_message>{markers.THINK_MESSAGE})|(?P<framing>{markers.FRAMING})|(?P<mark>{markers.MARK})"
    rf"|(?P<name_end>{markers.NAME_END})|(?P<closer>{markers.CLOSER})"
    rf"|(?P<fence>`{{3,}}+(?P<language>[\w+#-]*+))|(?P<code>{markers.CODE_SPAN})"
    rf"|(?P<brace>\{{(?=[\s{{]{{0,200}}+(?:[\"'“}}]|\w++\s*+:|\Z)))|(?P<list>\[(?=\s*+(?:\{{|{NAME}\()))"
    rf"|(?P<parenthesis>\()|(?P<tag><(?P<name>{NAME})\s?/?>)|(?P<cue>{markers.CUE})"
)
_OPENER = re.compile(markers.OPENER)
_CLOSER = re.compile(markers.CLOSER)
_THINK_CLOSE = re.compile(markers.THINK_CLOSE)
_MESSAGE_END = re.compile(
    rf"{markers.MESSAGE_END}|(?=<\|(?:start|channel)\|>)|assistant(?:final|(?=commentary|analysis))"
)
_OPENER_PREFIXES = markers.prefixes(each for each in markers.OPENERS if not each[0].isalpha())
_CLOSER_PREFIXES = {row.name: markers.prefixes(row.closers.splitlines()) for row in DIALECTS}
_ENDS_CLOSED = re.compile(rf"(?:{markers.CLOSER})\Z")
_MARKER_START = re.compile(r"[<\[\]]")
_TAG_GROUPS = ("marker", "think", "think_end", "think_message")
_MAX_MARKER_LENGTH = max(map(len, markers.OPENERS + markers.CLOSERS))
_MIN_OPENER_PREFIX = 6  # characters of an opener that no ordinary text ends with


Stretch = tuple[int, int]  # a start and an end in a text


@dataclass(slots=True)
class CallSpan:
    """Where one block of calls is, and what it holds."""

    start: int
    end: int
    calls: Sequence[ToolCall]
    is_broken: bool  # a further call in it cannot be read


class Scanner:
    """One pass over a text, which sorts it into thinking, calls and prose."""

    def __init__(self, text: str, tools: Mapping[str, Json]) -> None:
        self.text = text
        self.cursor = Cursor(text, tools, _OPENER, _CLOSER)
        self.calls: list[ToolCall] = []
        self.spans: list[CallSpan] = []
        self.thoughts: list[Stretch] = []
        self.framing: list[Stretch] = []
        self.dialect: str | None = None
        self.fault: BrokenText | None = None
        self.thinking: list[str] = []
        self._prose: list[str] = []
        self._answer: list[str] = []
        self._prose_from = self._answer_from = 0
        self._has_prose = False  # so far

    @property
    def prose(self) -> str:
        return ("".join(self._prose) + self.text[self._prose_from :]).strip()

    @property
    def answer(self) -> str:
        """The text less its thinking and the framing of messages."""
        return "".join(self._answer) + self.text[self._answer_from :]

    def run(self) -> None:
        text, cursor = self.text, self.cursor
        while hit := TRIGGER.search(text, cursor.pos):
            cursor.spend(3)
            if found := _TOKEN.match(text, hit.start()):
                cursor.pos = found.end()
                if found.lastgroup in _TAG_GROUPS and cursor.in_backticks(*found.span()):
                    cursor.pos += 1
                    continue
                _HANDLERS[found.lastgroup](self, found)
                cursor.pos = max(cursor.pos, found.end())
            else:
                cursor.pos = hit.end()
        if self._prose_from < len(text):
            self._check_unfinished_marker()
        if self.fault and _ENDS_CLOSED.search(text.rstrip()[-_MAX_MARKER_LENGTH:]):
            self.fault.cut = False  # the model ended the call itself

    def _drop_from_prose(self, start: int, end: int) -> None:
        if start > self._prose_from:
            before = self.text[self._prose_from : start]
            self._prose.append(before)
            self._has_prose = self._has_prose or not before.isspace()
        self._prose_from = end

    def _opens_answer(self, start: int) -> bool:
        self._has_prose = self._has_prose or not TEXT_END.match(self.text, self._prose_from, start)
        return not self._has_prose

    def _add_block(self, start: int, block: CallBlock | None) -> None:
        if block is None:
            return
        cursor = self.cursor
        if block.fault and block.fault.cut:
            # What seems cut off may be a sketch within thinking that had no opening tag.
            end = None if self.thinking or self._opens_answer(start) else cursor.find(_THINK_CLOSE)
            cursor.pos = end.start() if end else len(self.text)
        self._drop_from_prose(start, cursor.pos)
        is_broken = bool(block.fault and not block.fault.outside_call)
        self.spans.append(CallSpan(start, cursor.pos, block.calls, is_broken))
        if block.calls and not self.calls:
            self.dialect = block.dialect
        self.dialect = self.dialect or block.dialect
        self.calls += block.calls
        if block.fault and self.fault:
            block.fault.outside_call &= self.fault.outside_call
        self.fault = block.fault or self.fault

    def _on_marker(self, found: re.Match[str]) -> None:
        self.cursor.pos = found.start()
        self._add_block(found.start(), blocks.read_marked(self.cursor))

    def _try_unmarked(self, start: int) -> bool:
        self.cursor.pos = start
        block = blocks.read_unmarked(self.cursor, self._opens_answer(start))
        self._add_block(start, block)
        return block is not None

    def _on_name_end(self, found: re.Match[str]) -> None:
        start = self.cursor.preceding_name(found.start())
        if start is not None and start >= self._prose_from and not self.cursor.sentence_continues():
            self.cursor.pos = start
            self._add_block(start, blocks.read_marked(self.cursor))

    def _try_bare_name(self, found: re.Match[str]) -> bool:
        """Read a call whose markers are gone, which leaves an offered name at the start of a line."""
        self.cursor.spend(3)
        start = self.cursor.preceding_tool_name(found.start())
        if start is None or start < self._prose_from:
            return False
        return self.cursor.starts_line(start) and self._try_unmarked(start)

    def _on_brace(self, found: re.Match[str]) -> None:
        if not self._try_bare_name(found):
            self._try_unmarked(found.start())

    def _on_tag(self, found: re.Match[str]) -> None:
        is_named_in_prose = found[0].endswith("/>") and self.cursor.is_mention(*found.span())
        if found["name"] in self.cursor.tools and not is_named_in_prose:
            self._try_unmarked(found.start())

    def _on_cue(self, found: re.Match[str]) -> None:
        is_bold = self.text.endswith("**", 0, found.start())
        start = found.start() - 2 if is_bold else found.start()
        if not self.cursor.in_sentence(start):
            self._try_unmarked(start)

    def _on_fence(self, found: re.Match[str]) -> None:
        if not self._try_bare_name(found):
            start, language = found.start(), found["language"].lower()
            self.cursor.pos = found.end()
            block = blocks.read_fenced(self.cursor, start, language, self._opens_answer(start))
            self._add_block(start, block)

    def _on_backticks(self, found: re.Match[str]) -> None:
        if self._opens_answer(found.start()) and self.cursor.is_at_end():
            self.cursor.pos = found.start() + 1
            self._add_block(found.start(), blocks.read_in_backticks(self.cursor, found.end()))

    def _on_framing(self, found: re.Match[str]) -> None:
        self._drop_from_prose(*found.span())
        self.framing.append(found.span())
        if not self.calls and "to=" not in found[0]:
            self._drop_from_answer(*found.span())

    def _drop_from_answer(self, start: int, end: int) -> None:
        self._answer.append(self.text[self._answer_from : start])
        self._answer_from = end

    def _on_closer(self, found: re.Match[str]) -> None:
        if self.calls or self.fault:
            self._drop_from_prose(*found.span())
            self.framing.append(found.span())

    def _on_think(self, found: re.Match[str], closing: re.Pattern[str] = _THINK_CLOSE) -> None:
        if closing is _THINK_CLOSE and self.cursor.in_sentence(found.start()):
            return
        end = self.cursor.find(closing)
        if not end and self._follows_words(found.start()):
            return
        inner_end, self.cursor.pos = end.span() if end else (len(self.text), len(self.text))
        self.thinking.append(self.text[found.end() : inner_end])
        self._drop_from_prose(found.start(), self.cursor.pos)
        self._drop_from_answer(found.start(), self.cursor.pos)
        self.thoughts.append((found.start(), self.cursor.pos))

    def _follows_words(self, start: int) -> bool:
        """Whether prose stands before `start` on its line."""
        self.cursor.spend_on_text(start - self._prose_from)
        line_start = max(self.text.rfind("\n", self._prose_from, start), self._prose_from)
        return bool(self.text[line_start:start].strip())

    def _on_think_end(self, found: re.Match[str]) -> None:
        """Take all that came before as thinking: the template wrote the opening tag."""
        if self.thinking or (self.cursor.in_sentence(found.start()) and self._is_mentioned(found)):
            return
        self.thinking.append(self.text[: found.start()])
        self.calls, self.spans, self._prose, self._answer = [], [], [], []
        self.thoughts, self.framing = [(0, found.end())], []
        self.dialect = self.fault = None
        self._has_prose = False
        self._prose_from = self._answer_from = found.end()

    def _is_mentioned(self, marker: re.Match[str]) -> bool:
        starts_sentence = self.text[marker.end() : marker.end() + 2].strip().isupper()
        return self.cursor.sentence_continues() and not starts_sentence

    def _check_unfinished_marker(self) -> None:
        """Drop a marker that the text stops within. An opener makes it a cut call."""
        text = self.text.rstrip()
        for begun in _MARKER_START.finditer(text, max(self._prose_from, len(text) - _MAX_MARKER_LENGTH)):
            tail = text[begun.start() :]
            after_call = bool(self.calls) and not text[self._prose_from : begun.start()].strip()
            is_closer = after_call and tail in _CLOSER_PREFIXES[self.dialect or ""]
            if is_closer or (tail in _OPENER_PREFIXES and (after_call or len(tail) >= _MIN_OPENER_PREFIX)):
                self._drop_from_prose(begun.start(), len(self.text))
                if is_closer:
                    self.framing.append((begun.start(), len(self.text)))
                else:
                    self.fault = BrokenText("a marker is not finished", cut=True, outside_call=not self.fault)
                return


_HANDLERS: dict[str | None, Callable[[Scanner, re.Match[str]], object]] = {  # by _TOKEN's groups
    "marker": Scanner._on_marker,
    "mark": Scanner._on_marker,
    "name_end": Scanner._on_name_end,
    "closer": Scanner._on_closer,
    "think": Scanner._on_think,
    "think_message": lambda scanner, found: scanner._on_think(found, _MESSAGE_END),
    "think_end": Scanner._on_think_end,
    "framing": Scanner._on_framing,
    "fence": Scanner._on_fence,
    "code": Scanner._on_backticks,
    "brace": Scanner._on_brace,
    "list": lambda scanner, found: scanner._try_unmarked(found.start()),
    "parenthesis": Scanner._try_bare_name,
    "tag": Scanner._on_tag,
    "cue": Scanner._on_cue,
}
