"""Follows Markdown's code fences through a text that comes in pieces."""

import re

_FENCE_LINE = re.compile(r"[ \t>]*+(?P<fence>`{3,}+|~{3,}+)(?P<info>[^`]*+)")
_FENCE_AFTER_WORDS = re.compile(r"(?<!`)(?P<fence>`{3,}+)(?P<info>[\w+#-]*+)\s*+\Z")
_KEPT = 100  # characters at each end of a long line
_NESTING_LANGUAGES = ("markdown", "md")  # models put fences of the same length within these


class FenceTracker:
    """Says whether the next line is within a code fence."""

    def __init__(self) -> None:
        self._open: list[tuple[str, str]] = []  # each fence and its language, outermost first
        self._line = ""

    @property
    def open_fence(self) -> str:
        """The outermost open fence, such as three backticks, or nothing."""
        return self._open[0][0] if self._open else ""

    def feed(self, text: str) -> None:
        *lines, last = (self._line + text).split("\n")
        self._line = last if len(last) <= 2 * _KEPT else last[:_KEPT] + last[-_KEPT:]
        for line in lines:
            if "```" in line or "~~~" in line:
                self._read_line(line)

    def _read_line(self, line: str) -> None:
        found = _FENCE_LINE.fullmatch(line)
        if not found and line.count("```") == 1:
            found = _FENCE_AFTER_WORDS.search(line, max(len(line) - _KEPT, 0))
        if not found:
            return
        fence, language = found["fence"], found["info"].strip().lower()
        if not self._open or (language and self._open[-1][1] in _NESTING_LANGUAGES):
            self._open.append((fence, language))
        elif not language and fence.startswith(self._open[-1][0]):
            self._open.pop()
