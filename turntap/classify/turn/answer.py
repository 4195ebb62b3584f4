"""Reads what a whole reply holds: a call in its field, a call in its text, ordinary prose, or nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from turntap.classify.stack_info import StackInfo
from turntap.classify.stack_rules import StackProfile
from turntap.classify.turn.offered_tools import OfferedTools
from turntap.classify.turn.prompt_size import PromptSize
from turntap.classify.turn.rounds import History
from turntap.classify.verdict import NATIVE_CHANNEL, Outcome
from turntap.wire.apis import APIS
from turntap.wire.dialects.markers import BETWEEN_CALLS, MESSAGE_END
from turntap.wire.dialects.quoting import is_only_quoted
from turntap.wire.dialects.reader import TextCalls, read_text_calls, split_thinking
from turntap.wire.types import Finish, Reply, Request, Tool, ToolCall

_END_TOKEN = re.compile(rf"{MESSAGE_END}|</s>|<\|(?:endoftext|end_of_text)\|>|<end_of_turn>")
_JSON_START = re.compile(r"\s*+(?:```(?:json)?\s*+)?[{\[](?!TOOL_CALLS|Calling)")


@dataclass(slots=True)
class Answer:
    """A whole reply in its setting: all that findings and blame are decided from."""

    sent: Request  # as the stack got it
    reply: Reply
    stack: StackInfo
    profile: StackProfile | None  # None: the stack is unknown
    channel: str | None
    size: PromptSize
    history: History  # that of `sent`
    tools_in_prompt: Sequence[Tool] = ()  # those that a channel moved from their field to a message

    # What `read_content` finds.
    outcome: Outcome = Outcome.NATIVE_CALL
    calls: Sequence[ToolCall] = ()
    dialect: str | None = None
    broken: str | None = None  # why an attempted text call cannot be read
    cut: bool = False  # a text call breaks off
    outside_call: bool = False  # what is broken is a list or a marker, and not a further call
    call_in_thinking: bool = False
    only_reasoning: bool = False  # an empty answer has reasoning, in its field or in the text
    too_big: bool = False
    quotes_call: bool = False  # an ordinary answer shows a call as an example

    @property
    def tools_in_field(self) -> bool:
        return expects_structured_calls(self.sent)

    @property
    def via_channel(self) -> bool:
        return self.channel not in (None, NATIVE_CHANNEL)

    @property
    def cutting_stops(self) -> list[str]:
        """The request's stop sequences that may have ended the output before the model did."""
        return [each for each in possible_stops(self.sent, self.reply) if not _END_TOKEN.fullmatch(each)]

    @property
    def may_be_cut_by_stop(self) -> bool:
        """Whether a text call breaks off, or the answer is missing, where a stop sequence may be the reason."""
        return (self.cut or self.outcome is Outcome.EMPTY) and bool(self.cutting_stops)

    @property
    def is_cut_by_stop(self) -> bool:
        """As `may_be_cut_by_stop`, where the server says that one did."""
        return self.may_be_cut_by_stop and self.reply.stop_sequence in self.sent.stop

    def read_content(self, offered: OfferedTools) -> None:
        """Set the outcome and the calls, from the reply's structured field or else from its text."""
        sent, reply = self.sent, self.reply
        if reply.calls:
            self.calls = reply.calls
            return
        text = reply.text
        if APIS[sent.api].plain_completion and sent.body.get("echo") is True:
            text = text.removeprefix(sent.messages[0].text)
        tools = offered.schemas or offered.names_only
        ended, stop = has_ended(sent, reply), possible_stops(sent, reply)
        found = read_text_calls(text, tools, reply.reasoning, ended=ended, stop=stop)
        self.quotes_call = is_only_quoted(found, sent.messages)
        if self.quotes_call or _is_formatted_answer(sent, text, found, offered):
            self.outcome = Outcome.NO_CALL
            return
        self.calls, self.dialect, self.too_big = found.calls, found.dialect, found.too_big
        self.broken, self.cut, self.call_in_thinking = found.broken, found.cut, found.in_thinking
        self.outside_call = found.outside_call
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


def has_ended(request: Request, reply: Reply) -> bool:
    """Return whether the output stopped by itself or at a stop sequence. Some servers say so at the limit too."""
    used_all_tokens = request.max_tokens and reply.output_tokens == request.max_tokens
    return reply.finish is Finish.STOP and not used_all_tokens


def possible_stops(request: Request, reply: Reply) -> Sequence[str]:
    """Return the request's stop sequences that may have ended the output: just one, if the server names it."""
    if not has_ended(request, reply):
        return ()
    is_named = reply.stop_sequence and reply.stop_sequence in request.stop
    named = (stop for stop in request.stop if not is_named or stop == reply.stop_sequence)
    return [stop for stop in named if stop != BETWEEN_CALLS]  # that one follows a whole call, and cuts none


def expects_structured_calls(request: Request) -> bool:
    """Return whether the stack is given tools to render, and is not told to forbid calls."""
    return bool(request.tools) and not APIS[request.api].bare_prompt and request.tool_choice != "none"


def _is_formatted_answer(sent: Request, text: str, found: TextCalls, offered: OfferedTools) -> bool:
    """Return whether this is JSON that a response format asked for, which looks like a call by chance."""
    if not (sent.constrained and (found.calls or found.broken)) or found.too_big:
        return False
    if not _JSON_START.match(split_thinking(text)[1]):
        return False
    if sent.tools:
        if not found.calls:
            return not any(tool.name in text for tool in sent.tools)
        return not any(call.name in (offered.schemas or ()) for call in found.calls)
    return offered.schemas is None and not offered.invites_calls
