"""Reads what a whole reply holds: a call in its field, a call in its text, ordinary prose, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from turntap.classify.stack_info import StackInfo
from turntap.classify.stack_rules import StackProfile
from turntap.classify.turn.offered_tools import OfferedTools
from turntap.classify.verdict import NATIVE_CHANNEL, Outcome
from turntap.wire.apis import APIS
from turntap.wire.dialects.reader import read_text_calls, split_thinking
from turntap.wire.types import Finish, Reply, Request, ToolCall


@dataclass(slots=True)
class Answer:
    """A whole reply in its setting: all that findings and blame are decided from."""

    sent: Request  # as the stack got it
    reply: Reply
    stack: StackInfo
    profile: StackProfile | None  # None: the stack is unknown
    channel: str | None

    # What `read_content` finds.
    outcome: Outcome = Outcome.NATIVE_CALL
    calls: Sequence[ToolCall] = ()
    dialect: str | None = None
    broken: str | None = None  # why an attempted text call cannot be read
    cut: bool = False  # a text call breaks off
    call_in_thinking: bool = False
    only_reasoning: bool = False  # an empty answer has reasoning, in its field or in the text
    too_big: bool = False

    @property
    def tools_in_field(self) -> bool:
        return expects_structured_calls(self.sent)

    @property
    def via_channel(self) -> bool:
        return self.channel not in (None, NATIVE_CHANNEL)

    def read_content(self, offered: OfferedTools) -> None:
        """Set the outcome and the calls, from the reply's structured field or else from its text."""
        sent, reply = self.sent, self.reply
        if reply.calls:
            self.calls = reply.calls
            return
        text = reply.text
        if APIS[sent.api].plain_completion and sent.body.get("echo") is True:
            text = text.removeprefix(sent.messages[0].text)
        used_all_tokens = sent.max_tokens and reply.output_tokens == sent.max_tokens
        ended = reply.finish is Finish.STOP and not used_all_tokens
        found = read_text_calls(text, offered.schemas or offered.names_only, reply.reasoning, ended=ended)
        if found.calls and _is_formatted_answer(sent, text, found.calls, offered):
            self.outcome = Outcome.NO_CALL
            return
        self.calls, self.dialect, self.too_big = found.calls, found.dialect, found.too_big
        self.broken, self.cut, self.call_in_thinking = found.broken, found.cut, found.in_thinking
        if found.calls:
            self.outcome = Outcome.TEXT_CALL
        elif found.broken or found.cut:
            self.outcome = Outcome.MALFORMED_CALL
        elif found.prose:
            self.outcome = Outcome.NO_CALL
        else:
            thinking, prose = split_thinking(text)
            self.only_reasoning = bool(thinking.strip() or reply.reasoning.strip())
            self.outcome = Outcome.NO_CALL if prose.strip() else Outcome.EMPTY


def expects_structured_calls(request: Request) -> bool:
    """Return whether the stack is given tools to render, and is not told to forbid calls."""
    return bool(request.tools) and not APIS[request.api].bare_prompt and request.tool_choice != "none"


def _is_formatted_answer(sent: Request, text: str, calls: Sequence[ToolCall], offered: OfferedTools) -> bool:
    """Return whether this is JSON that a response format asked for, which looks like a call by chance."""
    if not sent.constrained or not text.lstrip().startswith(("{", "[")):
        return False
    if sent.tools:
        return not any(call.name in (offered.schemas or ()) for call in calls)
    return offered.schemas is None and not offered.invites_calls
