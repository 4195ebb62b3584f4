"""What a whole reply holds: a call in its field, a call in its text, an ordinary answer, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from turntap.classify.stack import Stack
from turntap.classify.validation import Schemas
from turntap.classify.verdict import Outcome
from turntap.wire.dialects import read_text_calls, split_thinking
from turntap.wire.neutral import Api, Call, Reply, Request

_NO_TOOLS_FIELD = (Api.COMPLETIONS, Api.OLLAMA_GENERATE)


@dataclass(slots=True)
class Answer:
    """All that findings and blame are decided from."""

    sent: Request  # as the stack got it
    reply: Reply
    stack: Stack
    channel: str | None
    outcome: Outcome = Outcome.NATIVE_CALL
    calls: Sequence[Call] = ()
    dialect: str | None = None
    broken: str | None = None  # why an attempted text call cannot be read
    cut: bool = False  # a text call breaks off
    in_thinking: bool = False
    thought: bool = False  # an empty answer has reasoning, in its field or in the text
    too_big: bool = False

    @property
    def tools_in_field(self) -> bool:
        """The stack was given tools to render, and was not told to forbid calls."""
        sent = self.sent
        return bool(sent.tools) and sent.api not in _NO_TOOLS_FIELD and sent.tool_choice != "none"


def read_answer(
    sent: Request, reply: Reply, stack: Stack, channel: str | None, schemas: Schemas | None
) -> Answer:
    answer = Answer(sent, reply, stack, channel, calls=reply.calls)
    if reply.calls:
        return answer
    text = reply.text
    if sent.api is Api.COMPLETIONS and sent.body.get("echo") is True:
        text = text.removeprefix(sent.messages[0].text)
    found = read_text_calls(text, schemas, reply.reasoning)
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
