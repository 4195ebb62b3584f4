"""Detects, from one exchange, that the server cut the prompt to fit its context.

A server cuts in one of two ways. It drops the oldest messages, but keeps the system's, the tools and the last
one. Or it keeps a *window* of tokens: the whole context, or half of it. A low count that fits neither way is made
up, or leaves out the tokens that were cached.
"""

import re

from turntap.classify.catalogue import Blame, Cause, FindingCode
from turntap.classify.reasons.context import ContextReason
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.token_estimate import (
    estimate_messages,
    estimate_tool_list,
    is_always_rendered,
    messages_floor,
    tools_floor,
)
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.error_kinds import MISSES_USER_MESSAGE
from turntap.classify.turn.failures import FailedAttempt
from turntap.classify.turn.prompt_size import PromptSize, ignored_context
from turntap.classify.verdict import Explanation, Finding, Outcome
from turntap.wire.types import Reply, Request, format_path

FLOOR_TRUST = 0.9  # an unusual tokenizer may go this far below a floor
NEARLY_FULL = 0.9  # of the context
_MIN_MISSING = 300  # tokens, where nothing else shows a cut
_MIN_COUNT, _MIN_COUNT_ON_UNKNOWN_STACK = 250, 1000  # a lower one may well be made up
_WINDOW_STEP, _WINDOW_SLACK = 512, 4  # contexts are round numbers, and a server keeps a few tokens back
_STATED_TOKENS = re.compile(r"(?<=at least )\d[\d,]{0,8}|\d[\d,]{0,8}(?= (?:\w+ )?tokens)")


def usable_context(stack: StackInfo, count: int) -> int | None:
    """Return the server's context size, unless a larger count shows that it has changed since the look-up."""
    return stack.context_size if stack.context_size and count <= stack.context_size else None


def is_window(count: int, context: int | None) -> bool:
    """Return whether this is a count that a cut by tokens would leave."""
    if context and min(context - count, abs(context // 2 - count)) <= _WINDOW_SLACK:
        return True
    return count > _MIN_COUNT and (count + _WINDOW_SLACK) % _WINDOW_STEP <= 2 * _WINDOW_SLACK


def is_usage_credible(reply: Reply, stack: StackInfo) -> bool:
    """Rule out the usage that test doubles and gateways make up: round numbers, or too few for the output."""
    prompt, output = reply.prompt_tokens or 0, reply.output_tokens or 0
    if stack.name == UNKNOWN_STACK and prompt % 5 == output % 5 == 0:
        return False
    return output > 0 and output >= len(reply.text.split()) * 0.8


def least_credible_count(stack: StackInfo) -> int:
    return _MIN_COUNT_ON_UNKNOWN_STACK if stack.name == UNKNOWN_STACK else _MIN_COUNT


def asks_for_cut(sent: Request) -> bool:
    return bool(sent.body.get("truncate_prompt_tokens")) or sent.body.get("truncation") == "auto"


def cut_finding(evidence: str, *, was_asked: bool = False, guess: bool = True) -> Finding:
    if was_asked:
        return Finding.new(FindingCode.PROMPT_TRUNCATED, evidence, Blame.HARNESS, guess)
    reason = ContextReason.CONTEXT_CUT_SILENTLY
    return Finding.new(FindingCode.PROMPT_TRUNCATED, evidence, guess=guess, reason=reason)


def may_omit_cached_tokens(sent: Request, reply: Reply, size: PromptSize) -> bool:
    """Return whether the count is about the size of what is new in the request, and far below the whole."""
    count = reply.prompt_tokens or 0
    if reply.cached_tokens or count >= 0.7 * size.total:
        return False
    has_reply = size.latest_from < len(sent.messages)
    start = size.latest_from + 1 if has_reply else 0
    new = [message for message in sent.messages[start:] if message.role != "system"]
    calls = size.latest - estimate_messages(new) if has_reply and sent.messages[start - 1].calls else 0
    return 0.7 * messages_floor(new) <= count <= 1.35 * (estimate_messages(new) + calls) + 64


def detect_prompt_truncated(answer: Answer) -> Finding | None:
    count = answer.reply.prompt_tokens or 0
    context = usable_context(answer.stack, count)
    if not count or (count != context and answer.size.total < 1.05 * count):  # nearly every turn
        return None
    if count != context and not is_usage_credible(answer.reply, answer.stack):
        return None
    floor = _prompt_floor(answer, context)
    needed = int(floor * FLOOR_TRUST)
    if count == context:
        evidence = f"The server counted {count:,} prompt tokens, which is exactly its context size."
        evidence += f" The request needs at least {needed:,}." if needed > count else ""
    elif _is_shortfall_a_cut(answer, needed, context):
        evidence = f"The server counted {count:,} prompt tokens, and the request needs at least {needed:,}."
        evidence += f" Its context is {context:,}." if context and not _fits(answer, context) else ""
    elif context and (estimate := _estimate_past_context(answer, floor, context)):
        counted = f"The server counted {count:,} prompt tokens, and its context is {context:,}."
        evidence = f"{counted} The request needs about {estimate:,}."
    else:
        return None
    if ignored := ignored_context(answer.sent):
        evidence += f" The request's num_ctx of {ignored:,} has no effect on this API."
    is_certain = context is not None and needed > context
    return cut_finding(evidence, was_asked=asks_for_cut(answer.sent), guess=not is_certain)


def _prompt_floor(answer: Answer, context: int | None) -> int:
    return messages_floor(answer.sent.messages, answer.sent.memo) + _rendered_tools_floor(answer, context)


def _rendered_tools_floor(answer: Answer, context: int | None) -> int:
    """Return 0 where the tools may be missing for another reason than a cut."""
    stack, profile, count = answer.stack, answer.profile, answer.reply.prompt_tokens or 0
    if not answer.tools_in_field or stack.takes_tools is False:
        return 0
    if profile and answer.sent.api in profile.ignores_tools_on:
        return 0
    are_rendered = (
        stack.takes_tools
        or (profile and profile.refuses_unusable_tools)
        or answer.outcome is Outcome.NATIVE_CALL
        or is_window(count, context)
    )
    return tools_floor(answer.sent) if are_rendered else 0


def _fits(answer: Answer, context: int | None) -> bool:
    """Return whether the request is so far below the context that no error of the estimate can matter."""
    return context is not None and 1.5 * answer.size.total < context


def _is_shortfall_a_cut(answer: Answer, needed: int, context: int | None) -> bool:
    sent, count = answer.sent, answer.reply.prompt_tokens or 0
    if count >= needed:
        return False
    least = least_credible_count(answer.stack)
    if is_window(count, context) and (count >= least or (context and needed > context)):
        return True
    is_too_long = context is not None and needed > context
    if not is_too_long:
        if needed - count < _MIN_MISSING or may_omit_cached_tokens(sent, answer.reply, answer.size):
            return False
        if (context is None or _fits(answer, context)) and _lacks_only_results(answer, context):
            return False
        if answer.stack.name == UNKNOWN_STACK and 5 * count >= answer.size.characters:
            return False  # a gateway may count a token for every four characters
    always_kept = [message for message in sent.messages[:-1] if message.role == "system"]
    kept = messages_floor([*always_kept, *sent.messages[-1:]]) + _rendered_tools_floor(answer, context)
    if count >= kept * FLOOR_TRUST:  # messages were dropped
        return count >= least or answer.stack.name != UNKNOWN_STACK or is_too_long
    return count >= _MIN_COUNT_ON_UNKNOWN_STACK and not _lacks_only_results(answer, context)


def _lacks_only_results(answer: Answer, context: int | None) -> bool:
    """Return whether the count is that of the request without its results, which no cut would leave."""
    others = [message for message in answer.sent.messages if message.role != "tool"]
    count = answer.reply.prompt_tokens or 0
    if len(others) == len(answer.sent.messages) or (context and count >= NEARLY_FULL * context):
        return False
    return (
        messages_floor(others) * FLOOR_TRUST
        <= count
        <= 1.25 * (estimate_messages(others) + answer.size.tools)
    )


def _estimate_past_context(answer: Answer, floor: int, context: int) -> int | None:
    """Return the estimate, where it is well past the context and the floor does not contradict a cut."""
    count = answer.reply.prompt_tokens or 0
    if 3 * count < context or floor < 0.98 * count:
        return None
    if count < NEARLY_FULL * context and may_omit_cached_tokens(answer.sent, answer.reply, answer.size):
        return None
    estimate = answer.size.earlier + answer.size.latest
    if _rendered_tools_floor(answer, context):
        estimate += estimate_tool_list(filter(is_always_rendered, answer.sent.tools))
    return estimate if estimate > 1.15 * context else None


def explain_missing_user_message(attempt: FailedAttempt) -> Explanation | None:
    """Explain a template's complaint that there is no user's message, where the request has one."""
    if attempt.failure.cause is not Cause.CONTEXT_OVERFLOW:
        return None
    if not MISSES_USER_MESSAGE.search(attempt.failure.evidence.lower()):
        return None
    sent = attempt.sent
    position = max((at for at, message in enumerate(sent.messages) if message.role == "user"), default=None)
    if position is None:
        return None
    where, context = format_path(sent.message_path(position)), attempt.stack.context_size
    needed = int(messages_floor(sent.messages) * FLOOR_TRUST)
    is_certain = context is not None and needed > context
    evidence = f"The request has one, at {where}, so the server dropped it to fit the context."
    if is_certain:
        evidence += f" That holds {context:,} tokens, and the request needs at least {needed:,}."
    return Explanation(ContextReason.CONTEXT_CUT_USER_MESSAGE, evidence, where, guess=not is_certain)


def context_needed(reply: Reply, size: PromptSize, cause: str | None) -> int:
    """Return about how many tokens of context this request and its reply need."""
    tokens = max(size.total, reply.prompt_tokens or 0) + (reply.output_tokens or 0)
    if cause != Cause.CONTEXT_OVERFLOW:
        return tokens
    # The server's own figure covers images. Some servers also want room for all of max_tokens.
    stated = (int(found.replace(",", "")) for found in _STATED_TOKENS.findall((reply.error or "")[:1000]))
    return max([tokens, *stated])
