"""The `Cursor` that every reader of dialects moves through a text, and the exceptions that stop one."""

import re
from collections.abc import Mapping, Sequence

from turntap.wire.dialects.spelling import is_stopped_marker
from turntap.wire.types import Json, ToolCall

MAX_DEPTH = 100
MAX_STEPS = 1_000_000  # a step is about a microsecond's work: one token, or a short stretch of a search
_CHARACTERS_PER_STEP = 50

NAME = r"\w(?:[\w./-]{0,126}\w)?"
NEVER = re.compile(r"(?!)")
TEXT_END = re.compile(r"\s*+\Z")
FENCE_OPEN = re.compile(r"\s*+`{3,}+[\w-]*+\s*+")
FENCE_CLOSE = re.compile(r"\s*+`{3,}+")
_SPACE = re.compile(r"\s*+")
_LAST_TOKEN = re.compile(r"\s*+[\w.+<|\"/-]{0,200}+\Z")
_LAST_MARKER = re.compile(r"\s*+(.{0,64}+)\Z")
# Harnesses list these as stop sequences, and no value holds one.
_SPECIAL_TOKEN = re.compile(r"<\|\w++\|>|</s>")
_NAMESPACES = ("functions.", "default_api.")  # gpt-oss and Kimi; Gemini and Gemma

# These patterns read backwards, so that each is one anchored match.
_NAME_BEFORE = re.compile(r"\s{0,8}+:?([\w./:-]{1,140}+)")
_IN_SENTENCE = re.compile(r"[ \t]++[\w,]|[\"'(“]")
_IN_CODE = re.compile(r"[ \t]*+[=(]|[ \t]++nruter\b")
_LINE_START = re.compile(r"[ \t]*+(?:\n|\Z)|\*{0,2}[ \t]*+\*{0,2}:\*{0,2}noitcA|>| ?[.!?]")

_EXAMPLE_INTRO = re.compile(
    r"(?:\b(?:(?:for|an?|this|the following) (?:example|instance|sample)|looks? (?:something )?like)\b"
    r"|\be\.g\.|(?:^|\n)[#* ]{0,6}examples?\b)[^.!?\n]*+\s*+\Z",
    re.I,
)
_CODE_LINE = re.compile(r"^(?:import \w|from [\w.]+ import |def \w+\(|\w+ = )", re.M)
_MORE_WORDS = re.compile(r"""[.,;:!?)"'”…*]|[ ]*+(?<= )([^\W\d_]++)(?:[.,;:!?]| ++(?![{(]|<[^/])|\s*+\Z)""")
_WINDOW = 160  # how many characters before a position are looked at


class BrokenText(Exception):
    """The text attempts a call or a value that cannot be read. `cut`: it ran into the end of the text."""

    def __init__(self, reason: str, cut: bool = False, *, outside_call: bool = False) -> None:
        self.reason = reason
        self.cut = cut
        self.outside_call = outside_call  # the fault is in a list or a marker, and no call has begun there


class NotACall(Exception):
    """What began like a call is something else."""


class LimitExceeded(Exception):
    """A limit was passed. The message says which."""


class Cursor:
    """A position in a model's text, with the calls and repairs read so far and a count of the work done."""

    __slots__ = (
        "calls", "closer", "ended", "marked", "opener", "own_closers", "pos", "repairs", "steps", "stop", "stopped",
        "text", "tools",
    )  # fmt: skip

    def __init__(
        self,
        text: str,
        tools: Mapping[str, Json],
        opener: re.Pattern[str] = NEVER,
        closer: re.Pattern[str] = NEVER,
    ) -> None:
        self.text = text
        self.tools = tools
        self.opener = opener  # the opening marker of any dialect
        self.closer = closer  # the closing marker of any dialect
        self.own_closers: Sequence[str] = ()  # those of the dialect that is being read
        self.ended = False  # the output stopped by itself or at a stop sequence, and not at a limit
        self.stop: Sequence[str] = ()  # the stop sequences that may have ended it
        self.stopped = False  # one of them has been taken for a closing marker
        self.pos = 0
        self.steps = 0
        self.marked = False  # a marker shows that what follows is meant as a call
        self.calls: list[ToolCall] = []
        self.repairs: list[str] = []  # those of the call that is being read

    def peek(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.pos)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.pos):
            self.pos = found.end()
        return found

    def skip_space(self) -> None:
        self.take(_SPACE)

    def is_at_end(self) -> bool:
        return bool(TEXT_END.match(self.text, self.pos))

    def at_stop(self, closers: Sequence[str]) -> bool:
        """Whether the text ends here because a stop sequence took one of these markers, or the rest of it."""
        if self.stopped:
            return self.is_at_end()
        last = self.peek(_LAST_MARKER) if self.stop else None
        if not last:
            return False
        self.spend(len(closers) * len(self.stop) // 10)
        return any(is_stopped_marker(last[1], closer, self.stop) for closer in closers)

    def take_stop(self, closers: Sequence[str]) -> bool:
        """As `at_stop`, and move to the end of the text."""
        if not self.at_stop(closers):
            return False
        self.pos, self.stopped = len(self.text), True
        return True

    def take_value_stop(self, value_end: re.Pattern[str], call_ends: Sequence[str]) -> bool:
        """Move to the text's end if a stop sequence took a value's closing tag together with the call's.

        Any other sequence may have cut the value instead, so all must be of this kind.
        """
        self.spend(len(call_ends) * len(self.stop))
        sequences = [each for each in self.stop if not _SPECIAL_TOKEN.fullmatch(each)]
        for sequence in sequences:
            tag = value_end.match(sequence.lstrip())
            rest = tag.string[tag.end() :].strip() if tag else ""
            if len(rest) <= len("</") or not any(is_stopped_marker("", end, [rest]) for end in call_ends):
                return False
        if sequences:
            self.pos, self.stopped = len(self.text), True
        return bool(sequences)

    def nothing_is_cut(self) -> bool:
        """Whether the rest of the text is known to be all that the model wrote after a call's end."""
        return self.ended and (not self.stop or self.is_at_end())

    def find(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Search the rest of the text, without moving."""
        found = pattern.search(self.text, self.pos)
        self.spend_on_text((found.end() if found else len(self.text)) - self.pos)
        return found

    def spend_on_text(self, characters: int) -> None:
        """Count steps for text that may be read again, which keeps the whole reading linear."""
        self.spend(1 + characters // _CHARACTERS_PER_STEP)

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise LimitExceeded(f"the text takes more than {MAX_STEPS:,} steps to read")

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise LimitExceeded(f"values nest more than {MAX_DEPTH} deep")

    def note_repair(self, repair: str) -> None:
        if repair not in self.repairs:
            self.repairs.append(repair)

    def expected(self, what: str) -> BrokenText:
        return BrokenText(f"expected {what}", cut=bool(self.peek(_LAST_TOKEN)))

    def resolve_name(self, written: str) -> str:
        """Return a tool's name, less a namespace that the model added."""
        if written not in self.tools and written.startswith(_NAMESPACES):
            return written.partition(".")[2]
        return written

    def add_call(self, name: str, arguments: Json | None, raw: str = "") -> None:
        self.calls.append(ToolCall(name, arguments, raw=raw, repairs=tuple(self.repairs)))
        self.repairs.clear()

    # The words around a position tell whether a call is made there, or only spoken of.

    def _backwards(self, pos: int) -> str:
        return self.text[max(0, pos - _WINDOW) : pos][::-1]

    def preceding_name(self, pos: int) -> int | None:
        """Return the start of the name that ends just before `pos`."""
        name = _NAME_BEFORE.match(self._backwards(pos))
        return pos - name.end() if name else None

    def preceding_tool_name(self, pos: int) -> int | None:
        """As `preceding_name`, for an offered tool. Stripping its marker may have joined it to a sentence."""
        start = self.preceding_name(pos)
        if start is None:
            return None
        name = self.text[start:pos].rstrip().partition(":")[0]
        for skipped in (0, name.find(".") + 1):
            rest = name[skipped:]
            if self.resolve_name(rest) in self.tools or rest.removeprefix("function") in self.tools:
                return start + skipped
        return None

    def in_sentence(self, pos: int) -> bool:
        return pos > 0 and bool(_IN_SENTENCE.match(self._backwards(pos)))

    def in_backticks(self, start: int, end: int) -> bool:
        return self.text.endswith("`", 0, start) and self.text.startswith("`", end)

    def is_mention(self, start: int, end: int) -> bool:
        """Whether a marker stands as a word within a sentence."""
        return self.in_sentence(start) and bool(_MORE_WORDS.match(self.text, end))

    def starts_line(self, pos: int) -> bool:
        """Whether `pos` begins a line, or follows a sentence, a marker or ReAct's label."""
        return bool(_LINE_START.match(self._backwards(pos)))

    def is_example(self, pos: int) -> bool:
        """Whether what starts at `pos` is part of a program, or is introduced as an example."""
        before = self.text[max(0, pos - _WINDOW) : pos]
        return pos > 0 and bool(_IN_CODE.match(before[::-1]) or _EXAMPLE_INTRO.search(before))

    def follows_code(self, pos: int) -> bool:
        return bool(_CODE_LINE.search(self.text, max(0, pos - 4 * _WINDOW), pos))

    def sentence_continues(self) -> bool:
        """Whether a sentence goes on after the marker that ends at the cursor."""
        words = self.peek(_MORE_WORDS)
        return words is not None and words[1] not in self.tools
