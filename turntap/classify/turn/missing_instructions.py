"""Detects that a channel described the tools in the system message, and the chat template left that out."""

from collections.abc import Sequence

from turntap.classify.catalogue import FindingCode
from turntap.classify.prompt.rendered import LostKind, LostPart
from turntap.classify.stack_info import UNKNOWN_STACK
from turntap.classify.token_estimate import estimate_messages, text_floor
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.context_cut import FLOOR_TRUST, is_usage_credible, is_window
from turntap.classify.verdict import Finding
from turntap.wire.types import format_path

_WHAT = "the system message, in which turntap described the tools"
_MIN_MISSING_TOKENS, _MIN_MISSING_ON_UNKNOWN_STACK = 30, 100
_ESTIMATE_ERROR, _TEMPLATE_TOKENS = 1.35, 40  # a template may add a system prompt of its own


def detect_instructions_dropped(answer: Answer) -> Finding | None:
    """Judge by the look-up, or else by the server's count of tokens."""
    if not _may_lack_instructions(answer):
        return None
    if answer.stack.drops_system:
        return _finding(answer, f"The chat template leaves out {_WHAT}.")
    (system, *others), count = answer.sent.messages, answer.reply.prompt_tokens
    if not count or count >= answer.size.total or not is_usage_credible(answer.reply, answer.stack):
        return None
    if is_window(count, answer.stack.context_size) or any(message.images for message in others):
        return None
    # Such a template may print no role markers either, so only the text is counted.
    for_others = int(sum(text_floor(message.text) for message in others) * FLOOR_TRUST)
    for_system = int(text_floor(system.text) * FLOOR_TRUST)
    margin = _MIN_MISSING_ON_UNKNOWN_STACK if answer.stack.name == UNKNOWN_STACK else _MIN_MISSING_TOKENS
    if for_others + for_system - count < max(margin, for_system // 2):
        return None
    if not for_others <= count <= _ESTIMATE_ERROR * estimate_messages(others) + _TEMPLATE_TOKENS:
        return None  # the prompt was cut, or the count leaves out cached tokens
    evidence = (
        f"The server counted {count:,} prompt tokens. That fits the conversation without {_WHAT}, "
        f"and which needs at least {for_system:,} more."
    )
    return _finding(answer, evidence, guess=True)


def find_instructions_not_rendered(answer: Answer, lost: Sequence[LostPart]) -> Finding | None:
    """Judge by what a stored prompt lacks."""
    where = format_path(answer.sent.message_path(0))
    is_lost = any(part.what is LostKind.MESSAGE and part.where == where for part in lost)
    if is_lost and _may_lack_instructions(answer):
        return _finding(answer, f"The prompt that the server rendered lacks all or part of {_WHAT}.")
    return None


def _may_lack_instructions(answer: Answer) -> bool:
    """Return False where the tools are not in a system message, or the reply shows that the model read it."""
    messages = answer.sent.messages
    if len(messages) < 2 or messages[0].role != "system":
        return False
    if answer.sent.constrained:  # a grammar can have given the model any name that it wrote
        return True
    written = {call.name for call in answer.calls} & {tool.name for tool in answer.tools_in_prompt}
    return all(any(name in message.text for message in messages[1:]) for name in written)


def _finding(answer: Answer, evidence: str, *, guess: bool = False) -> Finding:
    where = format_path(answer.sent.message_path(0))
    return Finding.new(FindingCode.TOOLS_DROPPED, evidence, guess=guess, where=where)
