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
_CALLED_AN_EXAMPLE = re.compile(
    r"(?:\b(?:for|an) example\b[^.\n]{0,40}|(?:^|looks? )like (?:this|so)|\be\.g\.)[:,][\s>]*+\Z", re.I | re.M
)
_HARNESS_NOTE = re.compile(r"\W*+(?:error|system|reminder|invalid|you did not)\b", re.IGNORECASE)
_MAX_QUESTION = 500  # characters
_ABOUT_CALLS = re.compile(r"(?:\b|_)call(?:s|ing)?\b|\bformat\b", re.IGNORECASE)
_ASKS_TO_SEE = re.compile(
    r"\b(?:looks? like|an example|(?:explain|describe|show me|what is) [^.?\n]{0,60}(?:format|syntax)\b"
    r"|how (?:do|does|is|are|would) [^.?\n]{0,60}(?:format|writ|encod))",
    re.IGNORECASE,
)


def is_only_quoted(text: str, found: TextCalls, history: Sequence[Message]) -> bool:
    """Return whether the calls `found` in a reply's text are all examples, which makes the reply an answer.

    Each must stand in mid-sentence, in a code fence with prose before or after it, or after words such as "for
    example:". And either the model has made structured calls before, or the user asked what a call looks like.
    """
    if not (found.spans and found.prose) or found.in_thinking or found.cut or found.too_big:
        return False
    if not all(is_placed_as_quote(text, start, end) for start, end in found.spans):
        return False
    has_called = any(message.calls for message in history[-_MAX_MESSAGES:])
    return has_called or any(map(_asks_for_example, history[-1:]))


def _asks_for_example(message: Message) -> bool:
    question = message.text[-_MAX_QUESTION:]
    if message.role != "user" or _HARNESS_NOTE.match(question):
        return False
    return bool(_ABOUT_CALLS.search(question) and _ASKS_TO_SEE.search(question))


def is_placed_as_quote(text: str, start: int, end: int) -> bool:
    is_introduced = _CALLED_AN_EXAMPLE.search(text, max(start - _WINDOW, 0), start)
    return bool(is_introduced) or _is_fenced(text, start) or _is_mid_sentence(text, start, end)


def _is_fenced(text: str, start: int) -> bool:
    """Return whether a code fence opens here. One such as ```tool_code is a model's own marker for a call."""
    fence = _FENCE.match(text, start)
    return fence is not None and fence[1].lower() not in CALL_FENCES


def _is_mid_sentence(text: str, start: int, end: int) -> bool:
    if _LOWER_CASE_WORD.match(text, end):
        return True
    begun = _SENTENCE_BEGUN.search(text, max(start - _WINDOW, 0), start)
    return bool(begun and _SENTENCE_GOES_ON.match(text, end))
