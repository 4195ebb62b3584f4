"""Splits a history into rounds, each a reply with the results that follow it, and finds their parts in the body."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turntap.text import one_line
from turntap.wire.json_values import as_objects
from turntap.wire.types import Json, JsonPath, Message, Request, ToolCall, format_path

_MAX_QUOTED = 80
_ITEMS_SEARCHED = 32


class Round(NamedTuple):
    """Positions count in `Request.messages`. Results that no reply precedes are a round with no `replies`."""

    start: int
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


def latest_round(request: Request) -> Round | None:
    return next(rounds_latest_first(request), None)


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


def body_entries(request: Request, found: Round) -> Iterator[tuple[JsonPath, Json]]:
    """Yield the messages or input items that a round's replies were read from, each with its path."""
    if not found.replies:
        return
    field, first = request.message_path(found.start)[:2]
    end = found.start + len(found.replies)
    stop = request.message_path(end)[1] if end < len(request.messages) else None
    for index, entry in enumerate(as_objects(request.body[str(field)][first:stop]), int(first)):
        yield (field, index), entry


def message_place(request: Request, found: Round, message: Message) -> str:
    messages = request.messages
    position = next(at for at in range(found.start, len(messages)) if messages[at] is message)
    return format_path(request.message_path(position))


def call_place(request: Request, found: Round, call: ToolCall, *, of_id: bool = False) -> str:
    """Return where one of a round's calls is in the body, or where its id is."""
    number = next(number for number, each in enumerate(found.calls) if each is call)
    paths = [each for path, entry in body_entries(request, found) for each in _call_paths(path, entry)]
    if len(paths) != len(found.calls):  # a rarer form, such as the legacy `function_call`
        return format_path(request.message_path(found.start))
    path, id_key = paths[number]
    return format_path((*path, id_key) if of_id else path)


def _call_paths(path: JsonPath, entry: Json) -> Iterator[tuple[JsonPath, str]]:
    if "call_id" in entry:
        yield path, "call_id"
    for index, _ in enumerate(as_objects(entry.get("tool_calls"))):
        yield (*path, "tool_calls", index), "id"
    for index, block in enumerate(as_objects(entry.get("content"))):
        if block.get("type") == "tool_use":
            yield (*path, "content", index), "id"


def quoted(text: str) -> str:
    """Return a name or an id for evidence, with any space or control character in it made visible."""
    return one_line(repr(text[:_MAX_QUOTED]))
