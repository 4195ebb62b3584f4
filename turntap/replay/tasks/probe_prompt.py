"""Has a server render one request with a tool, a call, its result and reasoning, for `turntap probe`."""

from typing import NamedTuple

import orjson

from turntap.classify.prompt.lost import find_lost
from turntap.classify.prompt.rendered import LostPart
from turntap.classify.stack_info import StackInfo
from turntap.stacks.prompt import CannotRenderError, render_prompt
from turntap.stacks.registry import STACKS
from turntap.stacks.upstream import Upstream
from turntap.wire.apis import read_request
from turntap.wire.tools import chat_call, chat_tool
from turntap.wire.types import Api, Tool, ToolCall

_SCHEMA = {
    "type": "object",
    "$defs": {"Seat": {"type": "string", "enum": ["aisle", "window"]}},
    "properties": {
        "airport": {"type": "string", "pattern": "^[A-Z]{3}$"},
        "travellers": {"type": "integer", "minimum": 2},
        "seat": {"$ref": "#/$defs/Seat"},
    },
    "required": ["airport"],
}
_REASONING = "The booking has to come before any answer."
_MESSAGES = [
    {"role": "user", "content": "Please get us a flight to Lisbon."},
    {
        "role": "assistant",
        "content": "",
        "reasoning": _REASONING,  # each stack reads one of these two
        "reasoning_content": _REASONING,
        "tool_calls": [chat_call(ToolCall("book_flight", {"airport": "LIS"}), "call00001")],
    },
    {"role": "tool", "tool_call_id": "call00001", "content": "Confirmed for Tuesday morning at nine."},
]
_TOOL = chat_tool(Tool("book_flight", "Reserve seats on the next plane.", _SCHEMA))


class ProbePrompt(NamedTuple):
    """What the rendered prompt lacks."""

    lost: list[LostPart] | None  # None: there is no prompt to judge by
    failure: str = ""


async def render_probe_prompt(upstream: Upstream, stack: StackInfo, model: str) -> ProbePrompt:
    if stack.name not in STACKS:
        return ProbePrompt(None, "Only a stack that turntap has identified is asked for its prompt.")
    request = read_request(Api.CHAT, orjson.dumps({"model": model, "messages": _MESSAGES, "tools": [_TOOL]}))
    try:
        rendered = await render_prompt(upstream, request)
    except CannotRenderError as error:
        return ProbePrompt(None, str(error))
    lost = [part for part in find_lost(request, rendered) if not part.harmless]
    if any(part.to_fit for part in lost):
        return ProbePrompt(None, "The server's context is too short for the probe's request.")
    return ProbePrompt(lost)
