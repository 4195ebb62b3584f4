"""The `Cursor` that every reader of dialects moves through a text, and the exceptions that stop one."""

import re
from collections.abc import Mapping, Sequence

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
_NAMESPACES = ("functions.", "default_api.")  # gpt-oss and Kimi; Gemini and Gemma


class BrokenText(Exception):
    """The text attempts a call or a value that cannot be read. `cut`: it ran into the end of the text."""

    def __init__(self, reason: str, cut: bool = False) -> None:
        self.reason = reason
        self.cut = cut
        self.items: Sequence[object] = ()  # what the outermost list held before the fault


class NotACall(Exception):
    """What began like a call is something else."""


class LimitExceeded(Exception):
    """A limit was passed. The message says which."""


class Cursor:
    """A position in a model's text, with the calls and repairs read so far and a count of the work done."""

    __slots__ = ("calls", "closer", "ended", "marked", "pos", "repairs", "steps", "text", "tools")

    def __init__(self, text: str, tools: Mapping[str, Json], closer: re.Pattern[str] = NEVER) -> None:
        self.text = text
        self.tools = tools
        self.closer = closer  # the closing marker of any dialect
        self.ended = False  # the model stopped by itself, so the text was not cut off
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
