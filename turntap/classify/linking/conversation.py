"""Reduces a request and its reply to hashes that survive the ways in which harnesses restate a history.

Space around text, the spelling of arguments, call ids, reasoning and the system prompt do not change them.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import orjson
from xxhash import xxh3_64, xxh3_64_intdigest

from turntap.wire.apis import APIS
from turntap.wire.types import Message, Request, ToolCall

QUOTE_LENGTH = 24  # a quoted reply is looked up by this many of its last characters
RECENT_MESSAGES = 8  # how far back a call's id or a quoted reply is looked for

_OPENING_LENGTH = 200
_THINKING = re.compile(r"<think>(?:(?:[^<]++|<(?!/?think>))*+</think>\s*+|\s*+\Z)")
_LINE_OR_TAG_END = re.compile(rb"\n|[>\]]")
_QUOTE_END = re.compile(r"[.!?>\]}](?![\w.])|\n|</|\Z")


class KeyKind(IntEnum):
    """Keeps the keys of different rules apart."""

    RETRY = 1
    TAG = 2
    ID = 3
    HISTORY = 4
    ECHO = 5
    REPLY = 6
    QUOTE = 7


class QuoteEnd(NamedTuple):
    key: int
    text: str  # the whole message
    end: int


def make_key(kind: KeyKind, *hashes: int) -> int:
    """Mix hashes into a key for the `LinkIndex` that fits SQLite's signed integers."""
    mixed = int(kind)
    for part in hashes:
        mixed = (mixed * 0x9E3779B97F4A7C15 + part) & 0x7FFF_FFFF_FFFF_FFFF
    return mixed


def hash_text(text: str, seed: int = 0) -> int:
    return xxh3_64_intdigest(text.encode(), seed) >> 1


def hash_calls(calls: Sequence[ToolCall], seed: int = 0) -> int:
    canonical = [(call.name, call.arguments or None) for call in calls]
    return xxh3_64_intdigest(orjson.dumps(canonical, option=orjson.OPT_SORT_KEYS), seed) >> 1


def strip_thinking(text: str) -> str:
    """Return the text after any thinking block, which harnesses may drop from the history or keep."""
    return text.rpartition("</think>")[2].strip()


def hash_echo(message: Message) -> int:
    """Hash an assistant message so that it matches the reply that it repeats."""
    return hash_calls(message.calls) if message.calls else hash_text(strip_thinking(message.text))


class HashedConversation:
    """A request's latest messages, with a hash of the history before each. `scope` seeds every hash."""

    def __init__(self, request: Request, scope: int) -> None:
        self.api = request.api
        self.previous_response_id = request.previous_response_id
        self.has_tools = bool(request.tools)
        self.scope = scope
        messages = request.messages
        if APIS[request.api].bare_prompt:  # templates drop earlier thinking once a new question comes
            messages = [replace(message, text=_THINKING.sub("", message.text)) for message in messages]
        start = next((at for at, message in enumerate(messages) if message.role != "system"), 0)
        if start and messages[start].role != "user":
            start = 0  # the task itself is in the system prompt
        self.messages = messages[start:]
        self.has_system = bool(messages) and messages[0].role == "system"
        self.setting = hash_text(messages[0].text if self.has_system else "", hash_text(request.model))
        self.opening = hash_text(self.messages[0].text[:_OPENING_LENGTH]) if messages else 0

        state = hash_text(request.previous_response_id or "", scope)
        self.histories = [state]  # histories[n] stands for all that came before messages[n]
        self.last_assistant: int | None = None
        for at, message in enumerate(self.messages):
            if message.role == "assistant":
                self.last_assistant = at
                calls = message.calls
                state = hash_calls(calls, state) if calls else hash_text(strip_thinking(message.text), state)
            else:
                state = xxh3_64_intdigest(message.text.strip().encode(), state) >> 1
                for image in message.images:
                    state = hash_text(image, state)
            self.histories.append(state)
        self.history = state
        self._drop_early_messages()
        self.recent_messages = self.messages[-RECENT_MESSAGES:]

    def _drop_early_messages(self) -> None:
        """Drop the early messages: no rule looks at them, and a conversation may be sent to another process."""
        if self.last_assistant is None:
            return
        first = self.last_assistant
        while first and self.messages[first - 1].role == "assistant":
            first -= 1
        first = max(min(first, len(self.messages) - RECENT_MESSAGES), 0)
        self.messages, self.histories = self.messages[first:], self.histories[first:]
        self.last_assistant -= first

    def shorter_endings(self) -> list[tuple[int, int]]:
        """Return (history, byte offset) for each point where the last message may once have ended, longest first."""
        if not self.messages or self.messages[-1].role != "user":
            return []
        text = self.messages[-1].text.strip().encode()
        state = xxh3_64(seed=self.histories[-2])
        endings, hashed, start = [], 0, 0
        for boundary in _LINE_OR_TAG_END.finditer(text):
            piece = text[start : boundary.end()].rstrip()
            if piece and boundary.end() < len(text):
                end = start + len(piece)
                state.update(text[hashed:end])
                hashed = end
                endings.append((state.intdigest() >> 1, end))
            start = boundary.end()
        return endings[::-1]

    def quotes(self) -> Iterator[QuoteEnd]:
        """Yield each point where a quoted reply may end, latest first."""
        for message in reversed(self.recent_messages):
            text = message.text
            ends = [
                found.start() if found[0] in ("\n", "</") else found.end()
                for found in _QUOTE_END.finditer(text, QUOTE_LENGTH - 1)
            ]
            for end in reversed(ends):
                yield QuoteEnd(self.quote_key(text[end - QUOTE_LENGTH : end]), text, end)

    def quote_key(self, ending: str) -> int:
        return make_key(KeyKind.QUOTE, hash_text(ending, self.scope))

    def id_key(self, identifier: str) -> int:
        return make_key(KeyKind.ID, hash_text(identifier, self.scope))
