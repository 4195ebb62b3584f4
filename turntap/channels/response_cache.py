"""The conversations that `previous_response_id` may name. A stack that got chat completions keeps none."""

from collections import OrderedDict
from dataclasses import replace
from typing import NamedTuple

from turntap.wire.apis.content import system_messages
from turntap.wire.types import Message, Reply, Request

MAX_RESPONSES = 4096
MAX_CHARACTERS = 128 << 20


class _Conversation(NamedTuple):
    messages: tuple[Message, ...]
    size: int


class PreviousResponseCache:
    """The least recently used go first. Turns share their messages, so sizes err on the high side."""

    def __init__(self, most_responses: int = MAX_RESPONSES, most_characters: int = MAX_CHARACTERS) -> None:
        self._most_responses, self._room = most_responses, most_characters
        self._kept: OrderedDict[str, _Conversation] = OrderedDict()

    def resolved(self, request: Request) -> Request:
        """With its whole conversation, where it names one that is known. Otherwise as it is."""
        earlier = self._kept.get(named := request.previous_response_id or "")
        if earlier is None:
            return request
        self._kept.move_to_end(named)
        lead = _instructions_in(request)
        messages = [*request.messages[:lead], *earlier.messages, *request.messages[lead:]]
        return replace(request, messages=messages, previous_response_id=None)

    def keep(self, response_id: str, request: Request, reply: Reply) -> None:
        """`request` is resolved. Instructions are not inherited."""
        if not response_id or request.body.get("store") is False or response_id in self._kept:
            return
        answer = Message("assistant", reply.text, reply.calls, reasoning=reply.reasoning)
        messages = (*request.messages[_instructions_in(request) :], answer)
        self._kept[response_id] = kept = _Conversation(messages, sum(map(_size, messages)))
        self._room -= kept.size
        while len(self._kept) > self._most_responses or (self._room < 0 and len(self._kept) > 1):
            self._room += self._kept.popitem(last=False)[1].size


def _instructions_in(request: Request) -> int:
    return len(system_messages(request.body.get("instructions")))


def _size(message: Message) -> int:
    arguments = (len(call.raw or str(call.arguments)) for call in message.calls)
    return len(message.text) + len(message.reasoning) + sum(map(len, message.images)) + sum(arguments)
