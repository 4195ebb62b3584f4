"""A place in a model's text, the limits on reading it, and the ways in which reading stops."""

import re
from collections.abc import Mapping, Sequence

from turntap.wire.types import Json, ToolCall

MAX_DEPTH = 100
MAX_STEPS = 1_000_000  # a step is about a microsecond's work: one token, or a short stretch of a search
_CHARACTERS_A_STEP = 50

NAME = r"\w(?:[\w./-]{0,126}\w)?"
NEVER = re.compile(r"(?!)")
SPACE = re.compile(r"\s*+")
THE_END = re.compile(r"\s*+\Z")
FENCE_OPEN = re.compile(r"\s*+`{3,}+[\w-]*+\s*+")
FENCE_CLOSE = re.compile(r"\s*+`{3,}+")
_LAST_TOKEN = re.compile(r"\s*+[\w.+<|\"/-]{0,200}+\Z")
_NAMESPACES = ("functions.", "default_api.")  # gpt-oss and Kimi; Gemini and Gemma


class Unreadable(Exception):
    """The text attempts something that cannot be read."""

    def __init__(self, reason: str, cut: bool = False) -> None:
        self.reason = reason
        self.cut = cut
        self.items: Sequence[object] = ()  # what the outermost list held before the fault


class NoCall(Exception):
    """What began like a call is something else."""


class TooBig(Exception):
    """A limit was passed. The message says which."""


class Cursor:
    __slots__ = ("calls", "closer", "ended", "marked", "pos", "repairs", "steps", "text", "tools")

    def __init__(self, text: str, tools: Mapping[str, Json], closer: re.Pattern[str] = NEVER) -> None:
        self.text = text
        self.tools = tools
        self.closer = closer  # the closing marker of any dialect
        self.ended = False  # the model stopped by itself, so the text was not cut off
        self.pos = 0
        self.steps = 0
        self.marked = False  # a marker vouches that what follows is meant as a call
        self.calls: list[ToolCall] = []
        self.repairs: list[str] = []

    def sees(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.pos)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.pos):
            self.pos = found.end()
        return found

    def find(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Looks ahead without moving."""
        found = pattern.search(self.text, self.pos)
        self.looked_at((found.end() if found else len(self.text)) - self.pos)
        return found

    def looked_at(self, characters: int) -> None:
        """Charges for text that may be read again, which keeps the whole reading linear."""
        self.spend(1 + characters // _CHARACTERS_A_STEP)

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise TooBig(f"the text takes more than {MAX_STEPS:,} steps to read")

    def mend(self, repair: str) -> None:
        if repair not in self.repairs:
            self.repairs.append(repair)

    def expected(self, what: str) -> Unreadable:
        return Unreadable(f"expected {what}", cut=bool(self.sees(_LAST_TOKEN)))

    def tool_name(self, written: str) -> str:
        if written not in self.tools and written.startswith(_NAMESPACES):
            return written.partition(".")[2]
        return written

    def add(self, name: str, arguments: Json | None, raw: str = "") -> None:
        self.calls.append(ToolCall(name, arguments, raw=raw, repairs=tuple(self.repairs)))
        self.repairs.clear()


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise TooBig(f"values nest more than {MAX_DEPTH} deep")
