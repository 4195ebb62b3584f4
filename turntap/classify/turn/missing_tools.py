"""Detects that the server left the request's tools, or some of them, out of the prompt."""

from typing import NamedTuple

from turntap.classify.catalogue import FindingCode
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.skipped_tools import IS_IN_GROUP, applies_to_version, is_hosted
from turntap.classify.stack_info import UNKNOWN_STACK
from turntap.classify.token_estimate import messages_floor, tools_floor
from turntap.classify.tool_need import may_need_tool
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.context_cut import FLOOR_TRUST, is_usage_credible, is_window
from turntap.classify.turn.missing_instructions import detect_instructions_dropped
from turntap.classify.verdict import Finding, Outcome
from turntap.text import counted, one_line
from turntap.wire.tools import find_tool
from turntap.wire.types import Request, Tool

_PROMPT_OPENING = 3  # the tokens that invite the reply
_MIN_MISSING_TOOL_TOKENS = 150  # on an unknown stack
_MAX_NAMED_TOOLS = 3


class _Skipped(NamedTuple):
    evidence: str
    may_explain_reply: bool
    in_namespace: Tool | None  # the one that was needed, or may have been


def detect_tools_dropped(answer: Answer) -> Finding | None:
    if answer.tools_in_prompt:
        return detect_instructions_dropped(answer)
    # Where a channel leaves the tools in their field, it has put them into the prompt as well.
    if not answer.tools_in_field or answer.via_channel:
        return None
    return _detect_dropped_from_field(answer, _find_skipped_tools(answer))


def _detect_dropped_from_field(answer: Answer, skipped: _Skipped | None) -> Finding | None:
    stack = answer.stack
    if answer.profile and answer.sent.api in answer.profile.ignores_tools_on:
        return Finding.new(FindingCode.TOOLS_DROPPED, answer.profile.ignores_tools_on[answer.sent.api])
    if skipped and skipped.may_explain_reply:
        if tool := skipped.in_namespace:
            reason = HistoryReason.NAMESPACE_TOOLS_UNSUPPORTED
            return Finding.new(FindingCode.TOOLS_DROPPED, skipped.evidence, reason=reason, where=tool.place)
        return Finding.new(FindingCode.TOOLS_DROPPED, skipped.evidence)
    if stack.takes_tools or _output_shows_tools(answer):
        return None
    if stack.takes_tools is False:
        evidence = f"The chat template does not take tools. {stack.takes_tools_evidence or ''}"
        return Finding.new(FindingCode.TOOLS_DROPPED, evidence.strip())
    if answer.profile and answer.profile.refuses_unusable_tools:  # there a low count means something else
        return None
    return _detect_too_few_tokens_for_tools(answer)


def detect_tools_skipped(answer: Answer) -> Finding | None:
    """Detect that some tools were left out, in a turn where the model got on with the others."""
    if not answer.profile or not answer.tools_in_field or answer.via_channel:
        return None
    skipped = _find_skipped_tools(answer)
    if not skipped or _detect_dropped_from_field(answer, skipped):
        return None
    return Finding.new(FindingCode.TOOLS_SKIPPED, skipped.evidence)


def _may_have_needed(skipped: list[Tool], answer: Answer) -> bool:
    """Return whether the lack of these tools may be why the reply has no call of an offered tool."""
    sent = answer.sent
    if find_tool(skipped, sent.chosen_tool or ""):
        return True
    if answer.calls:
        names = {call.name for call in answer.calls}
        return any(find_tool(skipped, name) or not find_tool(sent.tools, name) for name in names)
    follows_result = any(message.role == "tool" for message in sent.messages[-1:])
    if answer.outcome is Outcome.MALFORMED_CALL or follows_result:
        return False
    is_optional = answer.outcome is Outcome.NO_CALL and sent.tool_choice == "auto"
    return not is_optional or may_need_tool(sent, answer.reply.text)


def _find_namespace_tool(skipped: list[Tool], answer: Answer) -> Tool | None:
    """Return the first skipped tool in a namespace, unless the request or the reply names another skipped one."""
    names = [answer.sent.chosen_tool or "", *(call.name for call in answer.calls)]
    named = [tool for name in names if (tool := find_tool(skipped, name))]
    return next((tool for tool in named or skipped if tool.namespace), None)


def _find_skipped_tools(answer: Answer) -> _Skipped | None:
    """Find tools of a group that this stack is known to leave out, whatever the template."""
    sent = answer.sent
    for rule in answer.profile.skips_tools if answer.profile else ():
        if rule.api != sent.api:
            continue
        skipped = list(filter(IS_IN_GROUP[rule.group], sent.tools))
        are_all_skipped = len(skipped) == len(sent.tools)
        if not are_all_skipped:
            skipped = [tool for tool in skipped if not is_hosted(tool)]
        if not skipped or not applies_to_version(rule, answer.stack.version):
            continue
        called = (find_tool(sent.tools, call.name) for call in answer.reply.calls)
        if any(tool and IS_IN_GROUP[rule.group](tool) for tool in called):  # so this build does read them
            continue
        listed = ", ".join(map(_describe_tool, skipped[:_MAX_NAMED_TOOLS]))
        evidence = (
            f"On this API {answer.stack.name} leaves out {rule.group.value}. That is {len(skipped):,} of the "
            f"request's {counted(len(sent.tools), 'tool')}: {one_line(listed, 300)}"
        )
        ending = ", and others." if len(skipped) > _MAX_NAMED_TOOLS else "."
        was_needed = are_all_skipped or _may_have_needed(skipped, answer)
        return _Skipped(
            evidence + ending, was_needed, _find_namespace_tool(skipped, answer) if was_needed else None
        )
    return None


def _describe_tool(tool: Tool) -> str:
    kind = f"in the namespace {tool.namespace}" if tool.namespace else tool.kind
    return f"{tool.name} ({kind}, at {tool.place})"


def _output_shows_tools(answer: Answer) -> bool:
    """Return whether the output has what only the tools, or a grammar made from them, can have given it."""
    sent = answer.sent
    if answer.outcome is Outcome.NATIVE_CALL or (answer.calls and sent.tool_choice == "required"):
        return True
    if answer.outcome is Outcome.MALFORMED_CALL:
        names = {tool.name for tool in sent.tools if tool.name in answer.reply.text}
    elif answer.calls:
        names = {call.name for call in answer.calls if find_tool(sent.tools, call.name)}
    else:
        return False
    return not all(_is_mentioned(name, sent) for name in names)


def _is_mentioned(tool_name: str, request: Request) -> bool:
    called = (call.name for message in request.messages for call in message.calls)
    return tool_name in called or any(tool_name in message.text for message in request.messages)


def _detect_too_few_tokens_for_tools(answer: Answer) -> Finding | None:
    sent, tokens = answer.sent, answer.reply.prompt_tokens
    if not tokens or sent.previous_response_id or tokens >= answer.size.total - answer.size.tools // 4:
        return None
    if any(message.images for message in sent.messages) or not is_usage_credible(answer.reply, answer.stack):
        return None
    for_messages, for_tools = _PROMPT_OPENING + messages_floor(sent.messages, sent.memo), tools_floor(sent)
    trusted = int(for_messages * FLOOR_TRUST)
    margin = max(_MIN_MISSING_TOOL_TOKENS, for_tools // 2) if answer.stack.name == UNKNOWN_STACK else 1
    if tokens < trusted or trusted + for_tools - tokens < margin:
        return None
    if tokens > 2 * (answer.size.total - answer.size.tools) and is_window(tokens, answer.stack.context_size):
        return None  # the tools were cut with the rest of the prompt
    evidence = (
        f"The server counted {tokens:,} prompt tokens. That fits the messages alone (at least "
        f"{trusted:,}), and the tools need at least {for_tools:,} more."
    )
    return Finding.new(FindingCode.TOOLS_DROPPED, evidence, guess=True)
