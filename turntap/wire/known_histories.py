"""Reads a request without parsing again the history that an earlier request began with.

A known history is the first bytes of a body, up to the end of one of its messages, with what they parsed to.
Any body that begins with those very bytes has the same values there, so only its rest is parsed. The same goes
for the fields after the history, which often hold the tools.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import orjson

from turntap.http.headers import Headers
from turntap.wire.apis import APIS, read_request, read_request_body
from turntap.wire.encoding import content_codings
from turntap.wire.json_values import (
    UnreadableError,
    as_object,
    as_objects,
    check_density,
    count_values,
    parse_writable,
)
from turntap.wire.memo import EpisodeMemo, Memo
from turntap.wire.types import Api, Json, Message, Request

_MIN_BODY = 16 << 10  # a smaller one is parsed sooner than it is looked up and kept
_MAX_MEMORY = 64 << 20
# What a history is taken to need, as bytes, parsed JSON, messages and in its memo. Only tools with emoji need it all.
_MEMORY_PER_BYTE, _MEMORY_PER_VALUE = 8, 100
_UNSETTLED = 3  # entries at the end, in which harnesses move their cache marks and notes
_TIP = 64


class _BodyPart(NamedTuple):
    """The start or the end of a body."""

    text: bytes
    fields: Json  # but for the history's own
    memory: int


@dataclass(slots=True, eq=False)
class _KnownHistory:
    api: Api
    start: _BodyPart  # up to the end of the last of `entries`
    tip: bytes  # the last bytes of `start`. It tells episodes apart at once, where they share a long system prompt
    end: _BodyPart  # from the bracket that closes the history
    entries: list[Any]
    messages: Sequence[Message]  # for `read_request_body`
    memo: Memo
    rest_memory: int  # the most that has followed `start`, as `memo` may still hold it

    @property
    def memory(self) -> int:
        return self.start.memory + self.rest_memory


class KnownHistories:
    """Keeps the latest history of each episode, within a limit of memory. Its requests share parts: edit none."""

    def __init__(self, max_memory: int = _MAX_MEMORY, min_body: int = _MIN_BODY) -> None:
        self._max_memory, self._min_body = max_memory, min_body
        self._histories: list[_KnownHistory] = []  # the latest last
        self._memory = 0

    def read_request(self, api: Api, body: bytes, headers: Headers | tuple[()] = ()) -> Request:
        """Return what `apis.read_request` does."""
        if len(body) >= self._min_body and not APIS[api].bare_prompt and not content_codings([*headers]):
            try:
                check_density(body)
                known = self._take(api, body)
                if request := (known and self._read(api, body, known)) or self._read(api, body, None):
                    return request
            except UnreadableError:
                pass  # the plain way words the error
        return read_request(api, body, headers)

    def _take(self, api: Api, body: bytes) -> _KnownHistory | None:
        for each in reversed(self._histories):
            may_match = body.startswith(each.tip, len(each.start.text) - len(each.tip))
            if may_match and each.api is api and body.startswith(each.start.text):
                self._forget(each)
                return each
        return None

    def _read(self, api: Api, body: bytes, known: _KnownHistory | None) -> Request | None:
        """Read a body, and keep its history. Return None if it is no object, or its rest cannot be read apart."""
        key, end = api.history_field, None
        if known:
            start = len(known.start.text)
            end = known.end if body.endswith(known.end.text, start) else None
            rest = body[start : -len(end.text)] + b"]}" if end else body[start:]
            # An empty entry stands for the known ones.
            parsed, is_compact = parse_writable(b'{"%b":[{}%b' % (key.encode(), rest))
            if not is_compact or (end and len(parsed) > 1):  # the first may even have the key twice
                return None
            parsed |= end.fields if end else {}
            document = known.start.fields | parsed | {key: known.entries + parsed[key][1:]}
        else:
            parsed, is_compact = parse_writable(body)
            if not (document := as_object(parsed)):
                return None
        entries = document.get(key)
        if not (is_compact and type(entries) is list and entries):
            return read_request_body(api, document)
        messages, memo = (known.messages, known.memo) if known else ((), EpisodeMemo())
        request = read_request_body(api, document, messages, memo)
        self._keep(_cut_history(request, body, parsed, known, end))
        return request

    def _keep(self, history: _KnownHistory) -> None:
        if history.memory > self._max_memory:
            return
        self._histories.append(history)
        self._memory += history.memory
        while self._memory > self._max_memory:
            self._forget(self._histories[0])

    def _forget(self, history: _KnownHistory) -> None:
        self._histories.remove(history)
        self._memory -= history.memory


def _cut_history(
    request: Request, body: bytes, parsed: Json, known: _KnownHistory | None, end: _BodyPart | None
) -> _KnownHistory:
    """Return the settled part of a request's history. `parsed` is compact, so writing its end again finds the cuts."""
    key = request.api.history_field
    entries = request.body[key]
    count = max(len(entries) - _UNSETTLED, len(known.entries) if known else 1)
    before = dict(takewhile(lambda field: field[0] != key, parsed.items()))
    if end is None:
        after = {name: value for name, value in parsed.items() if name != key and name not in before}
        text = orjson.dumps({key: []} | after).removeprefix(b'{"%b":[' % key.encode())
        end = _BodyPart(text, after, _estimate_memory(text))
    unsettled = orjson.dumps([{}, *entries[count:]])[len("[{}") : -1]
    text = body[: -len(unsettled) - len(end.text)]
    earlier = known.start if known else _BodyPart(b"", before, 0)
    start = _BodyPart(text, earlier.fields, earlier.memory + _estimate_memory(text[len(earlier.text) :]))
    messages = _messages_before(request, len(as_objects(entries[:count])))
    rest_memory = max(_estimate_memory(unsettled) + end.memory, known.rest_memory if known else 0)
    return _KnownHistory(
        request.api, start, text[-_TIP:], end, entries[:count], messages, request.memo, rest_memory
    )


def _estimate_memory(text: bytes) -> int:
    return _MEMORY_PER_BYTE * len(text) + _MEMORY_PER_VALUE * count_values(text)


def _messages_before(request: Request, index: int) -> Sequence[Message]:
    """Return the messages that the history's entries before this index gave, or none if they must be read again."""
    if request.history_changes_tools:
        return ()
    messages = request.messages
    start = int(bool(messages) and len(messages[0].path) == 1)  # a system prompt in a field of its own
    end = len(messages)
    while end > start and int(request.message_path(end - 1)[1]) >= index:
        end -= 1
    return messages[start:end]
