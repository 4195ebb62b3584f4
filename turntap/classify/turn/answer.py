"""What a whole reply holds: a call in its field, a call in its text, an ordinary answer, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.offered_tools import Offer
from turntap.classify.verdict import Outcome
from turntap.wire.dialects import read_text_calls, split_thinking
from turntap.wire.neutral import Api, Finish, Reply, Request, ToolCall

_NO_TOOLS_FIELD = (Api.COMPLETIONS, Api.OLLAMA_GENERATE)


@dataclass(slots=True)
class Answer:
    """All that findings and blame are decided from."""

    sent: Request  # as the stack got it
    reply: Reply
    stack: StackInfo
    channel: str | None
    outcome: Outcome = Outcome.NATIVE_CALL
    calls: Sequence[ToolCall] = ()
    dialect: str | None = None
    broken: str | None = None  # why an attempted text call cannot be read
    cut: bool = False  # a text call breaks off
    in_thinking: bool = False
    thought: bool = False  # an empty answer has reasoning, in its field or in the text
    too_big: bool = False

    @property
    def tools_in_field(self) -> bool:
        return expects_structured_calls(self.sent)


def expects_structured_calls(request: Request) -> bool:
    """The stack is given tools to render, and is not told to forbid calls."""
    return bool(request.tools) and request.api not in _NO_TOOLS_FIELD and request.tool_choice != "none"


def read_answer(sent: Request, reply: Reply, stack: StackInfo, channel: str | None, offer: Offer) -> Answer:
    answer = Answer(sent, reply, stack, channel, calls=reply.calls)
    if reply.calls:
        return answer
    text = reply.text
    if sent.api is Api.COMPLETIONS and sent.body.get("echo") is True:
        text = text.removeprefix(sent.messages[0].text)
    ended = reply.finish is Finish.STOP and (not sent.max_tokens or reply.output_tokens != sent.max_tokens)
    found = read_text_calls(text, offer.schemas or offer.named, reply.reasoning, ended=ended)
    if found.calls and _is_formatted_answer(answer, text, found.calls, offer):
        answer.outcome = Outcome.NO_CALL
        return answer
    answer.calls, answer.dialect, answer.too_big = found.calls, found.dialect, found.too_big
    answer.broken, answer.cut, answer.in_thinking = found.broken, found.cut, found.in_thinking
    if found.calls:
        answer.outcome = Outcome.TEXT_CALL
    elif found.broken or found.cut:
        answer.outcome = Outcome.MALFORMED_CALL
    elif found.prose:
        answer.outcome = Outcome.NO_CALL
    else:
        thinking, words = split_thinking(text)
        answer.thought = bool(thinking.strip() or reply.reasoning.strip())
        answer.outcome = Outcome.NO_CALL if words.strip() else Outcome.EMPTY
    return answer


def _is_formatted_answer(answer: Answer, text: str, calls: Sequence[ToolCall], offer: Offer) -> bool:
    """JSON that a response format asked for may have the shape of a call by chance."""
    if not answer.sent.constrained or not text.lstrip().startswith(("{", "[")):
        return False
    if answer.sent.tools:
        return not any(call.name in (offer.schemas or ()) for call in calls)
    return offer.schemas is None and not offer.described
