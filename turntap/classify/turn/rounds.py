"""Reads a request's history backwards, as rounds. It reads only as far back as it is asked to."""

from collections.abc import Sequence
from dataclasses import dataclass

from turntap.classify.turn.offered_tools import find_offered_tools
from turntap.wire.dialects.reader import TextCalls, read_text_calls
from turntap.wire.types import Message, Request, ToolCall

_MAX_RESULTS = 100  # of one round. The history is not read beyond a larger one.
_MAX_PARSED_TEXT = 20_000  # characters of a reply. A longer one counts as prose.


@dataclass(slots=True)
class ReplyRound:
    """One reply in the history, and the messages between it and the next."""

    position: int  # of the reply, among the request's messages
    reply: Message
    results: Sequence[Message]
    parsed: TextCalls | None = None  # read it through `History.text_calls`


class History:
    """A request's rounds, numbered from the latest, which is 0."""

    __slots__ = ("_rounds", "_unread", "request")

    def __init__(self, request: Request) -> None:
        self.request = request
        self._rounds: list[ReplyRound] = []
        self._unread = len(request.messages)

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
            text, offered = round_.reply.text, find_offered_tools(self.request, None)
            tools = offered.schemas or offered.names_only
            if len(text) > _MAX_PARSED_TEXT:
                text = ""
            round_.parsed = read_text_calls(text, tools, ended=True, stop=self.request.stop)
        return round_.parsed
