"""Remembers the conversations that `previous_response_id` may name. A stack that got chat completions keeps none."""

from collections import OrderedDict
from dataclasses import replace

from turntap.wire.apis.request_fields import read_system_prompt
from turntap.wire.tools import merge_tools
from turntap.wire.types import Message, Reply, Request, Tool


class PreviousResponseCache:
    """Forgets the least recently used first. Turns share their messages, so sizes err on the high side."""

    def __init__(self, max_responses: int = 4096, max_characters: int = 128 << 20) -> None:
        self._max_responses, self._free_characters = max_responses, max_characters
        self._conversations: OrderedDict[str, list[Message]] = OrderedDict()
        self._history_tools: dict[str, list[Tool]] = {}  # unlike those in `tools`, these are inherited

    def resolve_request(self, request: Request) -> Request:
        """Return the request with its whole conversation, if it names a known response, and otherwise as it is."""
        response_id = request.previous_response_id or ""
        if response_id not in self._conversations:
            return request
        self._conversations.move_to_end(response_id)
        earlier, split = self._conversations[response_id], _count_instructions(request)
        messages = [*request.messages[:split], *earlier, *request.messages[split:]]
        inherited = self._history_tools.get(response_id)
        tools = merge_tools([*inherited, *request.tools]) if inherited else request.tools
        return replace(request, messages=messages, tools=tools, previous_response_id=None)

    def remember_response(self, response_id: str, request: Request, reply: Reply) -> None:
        """Remember a resolved request and its reply, but not its instructions, which are not inherited."""
        if not response_id or request.body.get("store") is False or response_id in self._conversations:
            return
        answer = Message("assistant", reply.text, reply.calls, reasoning=reply.reasoning)
        kept = self._conversations
        kept[response_id] = [*request.messages[_count_instructions(request) :], answer]
        if tools := [tool for tool in request.tools if tool.in_history]:
            self._history_tools[response_id] = tools
        self._free_characters -= sum(map(_count_characters, kept[response_id]))
        while len(kept) > self._max_responses or (self._free_characters < 0 and len(kept) > 1):
            oldest_id, oldest = kept.popitem(last=False)
            self._history_tools.pop(oldest_id, None)
            self._free_characters += sum(map(_count_characters, oldest))


def _count_instructions(request: Request) -> int:
    return len(read_system_prompt(request.body, "instructions"))


def _count_characters(message: Message) -> int:
    arguments = (len(call.raw or str(call.arguments)) for call in message.calls)
    return len(message.text) + len(message.reasoning) + sum(map(len, message.images)) + sum(arguments)
