"""Reads a request without parsing again the history that an earlier request began with.

A known history is the first bytes of a body, up to the end of one of its messages, with what they parsed to.
Any body that begins with those very bytes has the same values there, so only its rest is parsed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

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
from turntap.wire.types import Api, Json, Message, Request

_MIN_BODY = 16 << 10  # a smaller one is parsed sooner than it is looked up and kept
_MAX_MEMORY = 64 << 20
# What a history is taken to need, as bytes, parsed JSON and messages. Text with emoji does; plain text needs half.
_MEMORY_PER_BYTE, _MEMORY_PER_VALUE = 6, 100
_UNSETTLED = 3  # entries at the end, in which harnesses move their cache marks and notes
_ENDING = 64


@dataclass(slots=True, eq=False)
class _KnownHistory:
    api: Api
    start: bytes  # of a body, up to the end of the last of `entries`
    ending: bytes  # of `start`. It tells episodes apart at once, where they share a long system prompt
    fields: Json  # those before the history's own
    entries: list[Any]
    messages: Sequence[Message]  # for `read_request_body`
    memory: int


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
            may_match = body.startswith(each.ending, len(each.start) - len(each.ending))
            if may_match and each.api is api and body.startswith(each.start):
                self._forget(each)
                return each
        return None

    def _read(self, api: Api, body: bytes, known: _KnownHistory | None) -> Request | None:
        """Read a body, and keep its history. Return None if it is no object, or its rest cannot be read apart."""
        key = "input" if api is Api.RESPONSES else "messages"
        if known:  # an empty entry stands for the known ones
            parsed, is_compact = parse_writable(b'{"%b":[{}%b' % (key.encode(), body[len(known.start) :]))
            if not is_compact:  # then it may even have the key twice
                return None
            document = known.fields | parsed | {key: known.entries + parsed[key][1:]}
        else:
            parsed, is_compact = parse_writable(body)
            if not (document := as_object(parsed)):
                return None
        request = read_request_body(api, document, known.messages if known else ())
        entries = document.get(key)
        if is_compact and type(entries) is list and entries:
            self._keep(_cut_history(request, body, key, parsed, known))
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
    request: Request, body: bytes, key: str, parsed: Json, known: _KnownHistory | None
) -> _KnownHistory:
    """Return the settled part of a request's history. `parsed` is compact, so writing its end again finds the cut."""
    entries = request.body[key]
    count = max(len(entries) - _UNSETTLED, len(known.entries) if known else 1)
    before = dict(takewhile(lambda field: field[0] != key, parsed.items()))
    after = {name: value for name, value in parsed.items() if name not in before}
    rest = orjson.dumps(after | {key: [{}, *entries[count:]]})
    start = body[: len(body) - len(rest) + len(f'{{"{key}":[{{}}')]
    added = start[len(known.start) if known else 0 :]
    memory = (known.memory if known else 0) + _MEMORY_PER_BYTE * len(added)
    memory += _MEMORY_PER_VALUE * count_values(added)
    messages = _messages_before(request, len(as_objects(entries[:count])))
    fields = known.fields if known else before
    return _KnownHistory(request.api, start, start[-_ENDING:], fields, entries[:count], messages, memory)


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
