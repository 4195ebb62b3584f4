"""Reads a request's history backwards, as rounds, and only as far back as it is asked to.

A `ReplyRound` is one assistant message and all that follows it, for rules about what the model repeats. A `Round`
joins neighbouring assistant messages and sorts what follows by role, for rules that pair calls with results.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from turntap.classify.turn.offered_tools import OfferedTools, find_offered_tools
from turntap.wire.dialects.reader import TextCalls, read_text_calls
from turntap.wire.json_values import as_objects
from turntap.wire.types import Message, Request, ToolCall

_MAX_RESULTS = 100  # of one round. The history is not read beyond a larger one.
_MAX_PARSED_TEXT = 20_000  # characters of a reply. A longer one counts as prose.
_ITEMS_SEARCHED = 32


@dataclass(slots=True)
class ReplyRound:
    """One reply in the history, and the messages between it and the next."""

    position: int  # of the reply, among the request's messages
    reply: Message
    results: Sequence[Message]
    parsed: TextCalls | None = None  # read it through `History.text_calls`


class Round(NamedTuple):
    """All that the model said at one go, and what came back. Results that no reply precedes have no `replies`."""

    start: int  # a position among the request's messages
    replies: Sequence[Message]  # neighbouring assistant messages: some harnesses send one for each call
    calls: Sequence[ToolCall]
    results: Sequence[Message]
    user_messages: Sequence[Message]  # those before the next reply

    @property
    def is_mid_task(self) -> bool:
        """Whether only results follow its calls. Once the user speaks, templates drop the reasoning themselves."""
        return bool(self.calls and self.results) and not self.user_messages

    def unanswered_calls(self) -> Sequence[ToolCall]:
        """Return as many calls as there are results too few. Results with no id answer calls in order."""
        if len(self.results) >= len(self.calls):
            return ()
        answers, unanswered = Counter(result.call_id for result in self.results), []
        for call in self.calls:
            answers[call.id] -= 1
            if answers[call.id] < 0:
                unanswered.append(call)
        return unanswered[len(self.results) - len(self.calls) :]

    def unmatched_result(self) -> Message | None:
        """Return a result whose id is that of none of the calls, or any result if there is no call."""
        ids = {call.id for call in self.calls}
        return next(
            (each for each in self.results if not ids or (each.call_id and each.call_id not in ids)), None
        )


class History:
    """A request's latest rounds. All rules share one, so that each round is read once."""

    __slots__ = ("_offered", "_rounds", "_unread", "latest_round", "request")

    def __init__(self, request: Request) -> None:
        self.request = request
        self.latest_round = next(rounds_latest_first(request), None)
        self._rounds: list[ReplyRound] = []
        self._unread = len(request.messages)
        self._offered: OfferedTools | None = None

    def latest(self, count: int) -> Sequence[ReplyRound]:
        """Return the latest rounds, latest first: at least `count`, if there are that many."""
        rounds, messages = self._rounds, self.request.messages
        position = end = self._unread
        while len(rounds) < count and position > 0 and end - position <= _MAX_RESULTS:
            position -= 1
            if messages[position].role == "assistant":
                rounds.append(ReplyRound(position, messages[position], messages[position + 1 : end]))
                end = position
        self._unread = end if len(rounds) >= count else 0
        return rounds

    def calls(self, round_: ReplyRound) -> Sequence[ToolCall]:
        """Return a round's calls, structured or written in its text."""
        return round_.reply.calls or self.text_calls(round_).calls

    def text_calls(self, round_: ReplyRound) -> TextCalls:
        if round_.parsed is None:
            text = round_.reply.text
            offered = self._offered = self._offered or find_offered_tools(self.request, None)
            tools = offered.schemas or offered.names_only
            if len(text) > _MAX_PARSED_TEXT:
                text = ""
            round_.parsed = read_text_calls(text, tools, ended=True, stop=self.request.stop)
        return round_.parsed


def rounds_latest_first(request: Request) -> Iterator[Round]:
    messages = request.messages
    at = len(messages)
    while at:
        results: list[Message] = []
        user_messages: list[Message] = []
        while at and (message := messages[at - 1]).role != "assistant":
            at -= 1
            if message.role != "system":
                (results if message.role == "tool" else user_messages).append(message)
        end = at
        while at and messages[at - 1].role == "assistant":
            at -= 1
        replies = messages[at:end]
        if replies or results:
            calls = [call for reply in replies for call in reply.calls]
            yield Round(at, replies, calls, results[::-1], user_messages[::-1])


def is_partial(request: Request) -> bool:
    """Return whether the server holds a part of the conversation, which the request only refers to."""
    if request.previous_response_id or request.body.get("conversation"):
        return True
    items = request.body.get("input")
    latest = as_objects(items[-_ITEMS_SEARCHED:]) if type(items) is list else ()
    return any(item.get("type") == "item_reference" for item in latest)


def repeats_a_call(calls: Sequence[ToolCall], earlier: Sequence[ToolCall]) -> bool:
    """Return whether the first of a reply's calls is among some earlier ones."""
    return any(
        (call.name, call.arguments) == (each.name, each.arguments) for call in calls[:1] for each in earlier
    )
