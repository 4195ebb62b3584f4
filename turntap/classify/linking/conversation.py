"""Reduces a request and its reply to hashes that survive the ways in which harnesses restate a history.

Space around text, the spelling of arguments, call ids, reasoning and the system prompt do not change them.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import orjson
from xxhash import xxh3_64, xxh3_64_intdigest

from turntap.classify.linking.link_index import KeyKind
from turntap.wire.apis import APIS
from turntap.wire.types import Message, Reply, Request, ToolCall

_QUOTE_LENGTH = 24  # a quoted reply is looked up by this many of its last characters
RECENT_MESSAGES = 8  # how far back a call's id or a quoted reply is looked for

_OPENING_LENGTH = 200
_UNIQUE_ID = re.compile(r"(?!.*[_:-]\d{1,4}$).{8,}")  # not call_1 or functions.search:0
_THINKING = re.compile(r"<think>(?:(?:[^<]++|<(?!/?think>))*+</think>\s*+|\s*+\Z)")
_LINE_OR_TAG_END = re.compile(rb"\n|[>\]]")
_QUOTE_END = re.compile(r"[.!?>\]}](?![\w.])|\n|</|\Z")


class QuoteEnd(NamedTuple):
    key: int
    text: str  # the whole message
    end: int


@dataclass(slots=True)
class ReplyHashes:
    """The forms in which the next request may repeat a reply."""

    text: int
    length: int
    echoes: list[int]  # as an assistant message would repeat it
    keys: list[int]  # of its ids and its last words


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


def _add_message(state: int, message: Message) -> int:
    if message.role == "assistant":
        calls = message.calls
        return hash_calls(calls, state) if calls else hash_text(strip_thinking(message.text), state)
    state = hash_text(message.text.strip(), state)
    for image in message.images:
        state = hash_text(image, state)
    return state


def _add_messages(state: int, messages: Sequence[Message]) -> int:
    return reduce(_add_message, messages, state)


def _find_latest(messages: Sequence[Message], start: int) -> tuple[int, int | None]:
    """Return where the messages that rules look at begin, and the position of the last assistant message."""
    replies = (at for at in reversed(range(start, len(messages))) if messages[at].role == "assistant")
    first = last = next(replies, None)
    if first is None:
        return start, None
    while first > start and messages[first - 1].role == "assistant":
        first -= 1
    return max(min(first, len(messages) - RECENT_MESSAGES), start), last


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
        self.has_system = bool(messages) and messages[0].role == "system"
        self.setting = hash_text(messages[0].text if self.has_system else "", hash_text(request.model))
        self.opening = hash_text(messages[start].text[:_OPENING_LENGTH]) if messages else 0

        # No rule looks at the early messages, and a conversation may be sent to another process.
        first, last_assistant = _find_latest(messages, start)
        self.messages = messages[first:]
        self.last_assistant = None if last_assistant is None else last_assistant - first
        state = hash_text(request.previous_response_id or "", scope)
        state = request.memo.fold(_add_messages, state, messages[start:first])
        # histories[n] stands for all that came before messages[n]
        self.histories = list(accumulate(self.messages, _add_message, initial=state))
        self.history = self.histories[-1]
        self.recent_messages = self.messages[-RECENT_MESSAGES:]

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
            marks = _QUOTE_END.finditer(text, _QUOTE_LENGTH - 1)
            ends = [mark.start() if mark[0] in ("\n", "</") else mark.end() for mark in marks]
            for end in reversed(ends):
                yield QuoteEnd(self.quote_key(text[end - _QUOTE_LENGTH : end]), text, end)

    def hash_reply(self, reply: Reply, calls: Sequence[ToolCall]) -> ReplyHashes:
        """Hash the reply to this request. `calls` are its calls, whether structured or read from its text."""
        answer = strip_thinking(reply.text)
        text = hash_text(answer)
        echoes = [hash_calls(calls)] if calls else []
        if answer:
            echoes.append(text)
        echoes += [hash_text(strip_thinking(other.text)) for other in reply.other_choices if not other.calls]
        echoes += [hash_calls(other.calls) for other in reply.other_choices if other.calls]
        keys = self.call_keys(call.id for call in reply.calls[:1])
        if APIS[self.api].stores_responses and reply.id:
            keys.append(self.id_key(reply.id))
        if len(answer) >= _QUOTE_LENGTH and not reply.calls:
            keys.append(self.quote_key(answer[-_QUOTE_LENGTH:]))
        return ReplyHashes(text, len(answer), echoes, keys)

    def quote_key(self, ending: str) -> int:
        return KeyKind.QUOTE.key(hash_text(ending, self.scope))

    def call_keys(self, call_ids: Iterable[str]) -> list[int]:
        """Return the keys of those ids that look unique."""
        return [self.id_key(call_id) for call_id in call_ids if _UNIQUE_ID.match(call_id)]

    def id_key(self, identifier: str) -> int:
        return KeyKind.ID.key(hash_text(identifier, self.scope))
