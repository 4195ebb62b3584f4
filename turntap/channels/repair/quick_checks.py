"""Tells cheaply whether a turn may need a plan, so that a healthy one is neither parsed nor classified."""

import re

from turntap.classify.stack_info import StackInfo
from turntap.stacks.registry import STACKS
from turntap.wire.types import Api, Reply

_BEYOND_REPAIR = (401, 403, 408, 429)
_UNUSUAL_TOOLS = (b'"namespace"', b'"custom"', b'"additional_tools"')
_NATIVE_CALL = re.compile(rb'"tool_calls": ?\[\s*\{|"type": ?"(?:tool_use|function_call)"')
_MAX_BYTES_PER_TOKEN = 5  # of a request whose tools reached the prompt


def may_offer_tools(body: bytes) -> bool:
    return b'"tools"' in body or b'"functions"' in body


def may_hold_native_call(reply_body: bytes | bytearray) -> bool:
    return _NATIVE_CALL.search(reply_body) is not None


def stack_may_drop_tools(stack: StackInfo | None, api: Api, body: bytes) -> bool:
    """Tell whether `plan_for_stack` could change this request."""
    if stack is None:
        return False
    profile = STACKS.get(stack.name)
    if stack.takes_tools is False or (profile and api in profile.ignores_tools_on):
        return may_offer_tools(body)
    skips_some = profile is not None and any(rule.api == api for rule in profile.skips_tools)
    return skips_some and any(word in body for word in _UNUSUAL_TOOLS)


def is_beyond_repair(status: int) -> bool:
    return status in _BEYOND_REPAIR or 300 <= status < 400


def may_be_broken(reply: Reply, body: bytes, stack: StackInfo | None) -> bool:
    """Tell whether the reply to the request `body` could lead `next_plan` to a plan."""
    if reply.error or reply.read_error or not reply.complete:
        return True
    if reply.calls or not may_offer_tools(body):
        return False
    text = reply.text.lstrip()
    if not text or text.startswith('"') or "</think" in text[-32:]:  # no answer, or what is left of a call
        return True
    if stack and stack.takes_tools is not None:
        return not stack.takes_tools
    is_short = (reply.prompt_tokens or len(body)) * _MAX_BYTES_PER_TOKEN < len(body)
    return is_short or any(word in body for word in _UNUSUAL_TOOLS)
