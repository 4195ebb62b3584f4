"""Tells a call that a reply only quotes from one that it makes. A quoted call must never be run."""

import re
from collections.abc import Sequence

from turntap.wire.dialects.blocks import CALL_FENCES
from turntap.wire.dialects.reader import TextCalls
from turntap.wire.types import Message

_WINDOW = 200  # characters on each side of a call
_MAX_MESSAGES = 200
_FENCE = re.compile(r"`{3,}+([\w+#-]*+)")
_SENTENCE_BEGUN = re.compile(r"[\w,:;(\"'“`][ \t]*+\Z")
_SENTENCE_GOES_ON = re.compile(r"[.,;:!?)\"'”`]|[ \t]++[\w(—–-]")
_LOWER_CASE_WORD = re.compile(r"[ \t]++[a-z]++\b")


def is_only_quoted(text: str, found: TextCalls, history: Sequence[Message]) -> bool:
    """Return whether the calls `found` in a reply's text are all examples, which makes the reply an answer.

    They are if the history shows that the model makes structured calls, and each stands in mid-sentence, or in a
    code fence with prose before or after it.
    """
    if not (found.spans and found.prose) or found.in_thinking or found.cut or found.too_big:
        return False
    if not all(_is_fenced(text, start) or _is_mid_sentence(text, start, end) for start, end in found.spans):
        return False
    return any(message.calls for message in history[-_MAX_MESSAGES:])


def _is_fenced(text: str, start: int) -> bool:
    """Return whether a code fence opens here. One such as ```tool_code is a model's own marker for a call."""
    fence = _FENCE.match(text, start)
    return fence is not None and fence[1].lower() not in CALL_FENCES


def _is_mid_sentence(text: str, start: int, end: int) -> bool:
    if _LOWER_CASE_WORD.match(text, end):
        return True
    begun = _SENTENCE_BEGUN.search(text, max(start - _WINDOW, 0), start)
    return bool(begun and _SENTENCE_GOES_ON.match(text, end))
