"""Finds a round's messages, calls and ids in the request's body, and quotes them for evidence."""

from collections.abc import Iterator

from turntap.classify.turn.rounds import Round
from turntap.text import one_line
from turntap.wire.json_values import as_object, as_objects
from turntap.wire.types import Json, JsonPath, Message, Request, ToolCall, format_path

_MAX_QUOTED = 80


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


def message_entry(request: Request, position: int) -> Json:
    """Return the object in which a message begins. It is empty for a top-level prompt."""
    field, *rest = request.message_path(position)
    entries = request.body.get(str(field))
    return as_object(entries[int(rest[0])]) if rest and type(entries) is list else {}
