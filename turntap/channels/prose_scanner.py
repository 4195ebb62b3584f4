"""Finds how much of a streamed answer is sure to be prose. It never decides that something is a call."""

import re
from collections.abc import Mapping

from turntap.wire.dialects import markers
from turntap.wire.dialects.blocks import CALL_FENCES
from turntap.wire.dialects.cursor import NAME
from turntap.wire.dialects.fences import FenceTracker
from turntap.wire.dialects.quoting import Quote, find_quotes, has_words, is_in_sentence
from turntap.wire.dialects.reader import read_text_calls
from turntap.wire.types import Json

_LOOKAHEAD = 160  # characters in which the start of a call shows
_AFTER_QUOTE = 60  # characters in which words after a call are told from the start of the next
_CONTEXT = 400  # characters of released prose that a possible call is read with
_MAX_READ = 8000  # what is still held at this length is held to the end
_MARKER = re.compile(
    rf"{markers.OPENER}|{markers.MARK}|{markers.FRAMING}|{markers.THINK_OPEN}|{markers.NAME_END}|<[|｜]"
)
_CUE = re.compile(rf"\**+(?:{markers.CUE})|to=|call:")
_TAG = re.compile(rf"<(/?{NAME})(?:\s?/?>|\s)")
_NAME = re.compile(rf"\[?\s*+({NAME})(?![\w./-]*+\Z)|([\w./-]++)\Z")
_FENCE = re.compile(r"`{3,}+([\w+#-]*+)")
# Keys that may come before the name in a call.
_LATE_NAME = re.compile(r'[\[{\s]++"(?:thoughts?|reason(?:ing)?|args|parameters|input)"')
_CALL_WORDS = ("tool", "func", "action", "call", "arg", "param", "input", "thought", "reason", "to=", "✿")
_DATA = re.compile(r"[\[{][^<`~]{0,80}(?<=[\s,:])")
_TOOL_PREFIXES = ("", "functions.", "default_api.", "function")


class ProseScanner:
    """Scans one answer. Give `scan` all that it has not yet cleared."""

    def __init__(self, schemas: Mapping[str, Json], accept_quoted: bool) -> None:
        self._schemas, self._accept_quoted = schemas, accept_quoted
        self._names = {(prefix + name).lower() for name in schemas for prefix in _TOOL_PREFIXES}
        words = [*_CALL_WORDS, *(re.escape(name.lower()) for name in schemas)]
        self._call_word = re.compile("|".join(words))
        self._fences = FenceTracker()
        self._context = ""  # the last prose, back to the end of any code
        self._has_words = False
        self._is_waiting = False  # the last scan stopped at a possible call

    def scan(self, held: str) -> int:
        """Return how many characters at the start of `held` are prose."""
        if self._is_waiting and len(held) > _MAX_READ:
            return 0
        position = 0
        while position < len(held) and (size := self._find_prose(held[position:])):
            self._clear(held[position : position + size])
            position += size
        self._is_waiting = position < len(held)
        return position

    def _clear(self, prose: str) -> None:
        was_in_code = self._fences.open_fence
        self._fences.feed(prose)
        self._has_words = self._has_words or has_words(self._context + prose)
        self._context = "" if was_in_code else (self._context + prose)[-_CONTEXT:]

    def _find_prose(self, text: str) -> int:
        """Return the length of some prose at the start of the text. It ends where a code fence may begin or end."""
        line_end = text.find("\n") + 1 or len(text)
        fence = self._fences.open_fence
        if fence.startswith("`") or (fence and self._has_words and not self._accept_quoted):
            return line_end
        if self._has_words and (data := _DATA.match(text)) and self._is_plain_data(text):
            return data.end()
        before = self._context.rstrip(" \t")
        lead = "" if before[-1:] in "\n.!?" else "," + " " * (before != self._context)  # no line starts here
        start = markers.find_possible_call(lead + text[: line_end + _LOOKAHEAD])
        if start is None or start > len(lead):
            return line_end if start is None else min(start - len(lead), line_end)
        return self._skip_by_start(text) or self._skip_by_reading(text)

    def _is_plain_data(self, text: str) -> bool:
        """Return whether enough has come with no word that a call needs. It spares long JSON most searches."""
        return len(text) >= _LOOKAHEAD and not self._call_word.search(text[:_LOOKAHEAD].lower())

    def _skip_by_start(self, text: str) -> int:
        """Return how much to skip where the first few characters rule a call out, and otherwise 0."""
        head = text[:_LOOKAHEAD]
        if _MARKER.match(head):
            return 0
        takes_no_quote = self._has_words and not self._accept_quoted
        if fence := _FENCE.match(head):
            language = fence[1].lower()
            is_whole = fence.end() < len(head)
            return fence.end() if takes_no_quote and is_whole and language not in CALL_FENCES else 0
        line = self._context.rpartition("\n")[2]
        is_after_word = line.endswith((" ", "`", "(")) and not line.rstrip("* ").endswith(":")
        if takes_no_quote and head[0] not in "<`" and is_after_word and is_in_sentence(line):
            return 1
        if _CUE.match(head) or markers.is_unfinished_opener(head):
            return 0
        if tag := _TAG.match(head):
            return 0 if tag[1].lower() in self._names or tag.end() == len(head) else tag.end(1)
        name = _NAME.match(head)
        if name and name[2]:
            may_grow = any(each.startswith(name[2].lower()) for each in self._names)
            return 0 if may_grow or name[2].rstrip(".").lower() in self._names else name.end()
        is_other_name = name and not {name[1].lower(), name[1].lower().partition(".")[2]} & self._names
        return name.end() if name and is_other_name and not (head[0] == "[" and not self._has_words) else 0

    def _skip_by_reading(self, text: str) -> int:
        """Return how much to skip where the reader finds a quote here, or enough text and no call."""
        context = ("Text.\n" if self._has_words else "") + self._context
        found = read_text_calls(context + text, self._schemas)
        if any(
            len(context) < end and start <= len(context) for start, end in (*found.framing, *found.thoughts)
        ):
            return 0
        for span, quote in zip(found.spans, find_quotes(found), strict=True):
            if span.start <= len(context) < span.end:
                is_quote = quote is Quote.EXAMPLE or (quote and not self._accept_quoted)
                is_over = not span.is_broken and len(found.text) - span.end >= _AFTER_QUOTE
                return span.end - len(context) if is_quote and is_over else 0
        has_enough = len(text) >= _LOOKAHEAD or "\n\n" in text.rstrip()
        if found.too_big or not has_enough or (_LATE_NAME.match(text) and "\n\n" not in text):
            return 0
        fence = _FENCE.match(text)
        return fence.end() if fence else 1
