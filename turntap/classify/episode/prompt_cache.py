"""Detects a turn that changes the start of the previous turn's prompt, so that the server must read it again.

A server reuses its cache only up to the first token that differs. To find that place without keeping the text, a
summary has *marks*: a hash of each piece of it, where the pieces end at character 32, 64, 128 and so on.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from turntap.classify.catalogue import FindingCode
from turntap.classify.episode.comparison import TurnComparison
from turntap.classify.reasons.speed import SpeedReason
from turntap.classify.token_estimate import encode_tool
from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.verdict import Finding
from turntap.wire.memo import Memo
from turntap.wire.types import Message, Request, Tool

MIN_TOKENS = 256  # reading fewer again does not matter
ATTRIBUTION_HEADER = re.compile(r"\Ax-anthropic-billing-header:[^\n]{0,400}\n?")  # Claude Code's first block

_MANY_TOKENS = 2048  # reading these again matters, however long the prompt
_CHARACTERS_PER_TOKEN = 4
_FIRST_PIECE = 32
_MARK_LENGTH = 2
_MIN_TRIMMED = 200  # characters
_COMPACTED = 0.7  # a history that shrinks to less than this share was compacted


class CacheSummary(NamedTuple):
    """What a request's prompt begins with. Sizes are in characters, and the other numbers are short hashes."""

    setting: int = 0  # the model, the API and whether there are tools; 0 for a prompt too short to matter
    tools: int = 0
    tool_set: int = 0  # the same in any order
    tools_size: int = 0
    system: int = 0
    system_end: int = 0
    system_size: int = 0
    system_marks: str = ""
    opening: int = 0  # the first message after the system prompt
    opening_size: int = 0
    history_size: int = 0
    history_marks: str = ""
    answered_size: int = 0  # the history before its last assistant message. Notes come and go after that
    prompt_tokens: int | None = None
    cached_tokens: int | None = None

    @property
    def size(self) -> int:
        return self.tools_size + self.system_size + self.history_size

    @property
    def tokens(self) -> int:
        return self.prompt_tokens or self.size // _CHARACTERS_PER_TOKEN


class _Change(NamedTuple):
    words: str
    size_after: int  # how much of the previous prompt comes after it
    reason: SpeedReason = SpeedReason.PROMPT_PREFIX_CHANGES
    where: str | None = None


def count_system_messages(messages: Sequence[Message]) -> int:
    """Count those that open the conversation."""
    return next((at for at, message in enumerate(messages) if message.role != "system"), len(messages))


def leading_tools(request: Request) -> list[Tool]:
    """Return the tools that a template puts before the history."""
    return [tool for tool in request.tools if not tool.in_history]


def _summarise(attempt: ClassifiedExchange) -> CacheSummary:
    request, reply = attempt.request, attempt.reply
    if reply.prompt_tokens and reply.prompt_tokens < MIN_TOKENS:
        return CacheSummary()
    messages = request.messages
    start = count_system_messages(messages)
    texts = [message.text for message in messages]
    system = "\n".join(texts[:start])
    if attempt.drops_attribution:
        system = ATTRIBUTION_HEADER.sub("", system)
    if request.previous_response_id:  # the server keeps the history
        del texts[start:]
    history_size, history_marks = _measure_history(texts[start:], request.memo)
    opening = texts[start] if history_size else ""
    replies = (at for at in reversed(range(start, len(texts))) if messages[at].role == "assistant")
    unanswered = texts[next(replies, start) :]
    encoded = attempt.size.encoded_tools if request is attempt.sent else map(encode_tool, request.tools)
    tools = [each for each, tool in zip(encoded, request.tools, strict=True) if not tool.in_history]
    tool_hashes = request.memo.reuse("tool hashes", tools, lambda: list(map(xxh3_64_intdigest, tools)))
    return CacheSummary(
        setting=_hash(f"{request.api} {request.model} {bool(tools)}") or 1,
        tools=hash(tuple(tool_hashes)) & 0xFFFF,
        tool_set=sum(tool_hashes) & 0xFFFF,
        tools_size=sum(map(len, tools)),
        system=_hash(system),
        system_end=_hash(system[-4 * _FIRST_PIECE :]),
        system_size=len(system),
        system_marks=_mark(system),
        opening=_hash(opening),
        opening_size=len(opening),
        history_size=history_size,
        history_marks=history_marks,
        answered_size=max(history_size - sum(map(len, unanswered)) - len(unanswered), 0),
        prompt_tokens=reply.prompt_tokens,
        cached_tokens=reply.cached_tokens,
    )


def _measure_history(texts: Sequence[str], memo: Memo) -> tuple[int, str]:
    """Return the size and the marks of these texts, joined by line breaks."""
    ends = list(accumulate([len(text) + 1 for text in texts], initial=-1))
    size = max(ends[-1], 0)
    # The marks stay the same until the size has doubled.
    marked = texts[: bisect_left(ends, 1 << size.bit_length() >> 1)]
    return size, memo.reuse("marks", marked, lambda: _mark("\n".join(marked)))


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode()) & 0xFFFF


def _mark(text: str) -> str:
    marks, start, end = bytearray(), 0, _FIRST_PIECE
    while end <= len(text):
        marks.append(_hash(text[start:end]) & 0xFF)
        start, end = end, 2 * end
    return marks.hex()


def _first_changed_piece(before: str, now: str) -> int | None:
    """Return the end of the first piece whose marks differ, among those that both texts have."""
    for piece, at in enumerate(range(0, min(len(before), len(now)), _MARK_LENGTH)):
        if before[at : at + _MARK_LENGTH] != now[at : at + _MARK_LENGTH]:
            return _FIRST_PIECE << piece
    return None


def _detect(before: CacheSummary, now: CacheSummary) -> Iterator[Finding]:
    if not before.setting or before.setting != now.setting:
        return
    change = _find_change(before, now)
    if change is None:
        return
    if now.cached_tokens is None or not before.prompt_tokens:
        again = before.tokens * change.size_after // max(before.size, 1)
        cost = "A server's cache ends at the first change."
    else:
        again = min(before.tokens, now.tokens) - now.cached_tokens
        cost = f"The server reused {now.cached_tokens:,} of the {before.tokens:,} tokens that it had read."
    if _matters(again, before.tokens):
        evidence = f"{change.words} {cost}"
        yield Finding.new(FindingCode.CACHE_BROKEN, evidence, reason=change.reason, where=change.where)


def _matters(tokens: int, whole: int) -> bool:
    return tokens >= _MANY_TOKENS or tokens >= max(MIN_TOKENS, whole // 4)


def _find_change(before: CacheSummary, now: CacheSummary) -> _Change | None:
    if now.history_size < _COMPACTED * before.history_size - MIN_TOKENS * _CHARACTERS_PER_TOKEN:
        return None
    system_changed = before.system != now.system
    if system_changed and not _is_same_agent(before, now):
        return None
    if before.tools != now.tools:  # templates differ in whether the tools or the system prompt come first
        if before.tool_set == now.tool_set:
            words = "The tools are those of the turn before, in another order."
            return _Change(words, before.size, SpeedReason.TOOLS_REORDERED, "tools")
        return _Change("The tools differ from those of the turn before.", before.size, where="tools")
    if system_changed:
        end = _first_changed_piece(before.system_marks, now.system_marks) or before.system_size
        return _Change("The system prompt differs from that of the turn before.", before.size - end)
    return _find_rewritten_message(before, now)


def _is_same_agent(before: CacheSummary, now: CacheSummary) -> bool:
    """Tell a system prompt that was edited from that of a side call or of another agent."""
    shorter, longer = sorted((before.system_size, now.system_size))
    if longer - shorter <= _FIRST_PIECE + shorter // 20 or before.system_end == now.system_end:
        return True
    return 2 * shorter > longer and _first_changed_piece(before.system_marks, now.system_marks) is None


def _find_rewritten_message(before: CacheSummary, now: CacheSummary) -> _Change | None:
    """Find a change in the first half of the history. A later one is a note that moves along its end."""
    is_trimmed = before.answered_size and now.answered_size < before.history_size - _MIN_TRIMMED
    if is_trimmed and now.cached_tokens is None:
        return None  # a harness trims on purpose, so only the server's count makes that worth a report
    settled = before.answered_size
    if not settled:  # a lone message counts if it grows as a bare prompt does, or is edited in place
        is_edited = abs(before.opening_size - now.opening_size) <= _FIRST_PIECE
        settled = before.opening_size if is_edited or not now.answered_size else 0
    end = _first_changed_piece(before.history_marks, now.history_marks) or before.history_size
    if before.answered_size and before.opening != now.opening:
        end = min(end, before.opening_size)
    after = before.history_size - end
    if (
        end > settled
        or after < end
        or not _matters(before.tokens * after // max(before.size, 1), before.tokens)
    ):
        return None
    return _Change("An early message differs from what the turn before sent.", after)


PROMPT_CACHE = TurnComparison(summary_type=CacheSummary, summarise=_summarise, detect=_detect)
