"""Finds a round's messages, calls and ids in the request's body, and quotes them for evidence."""

from collections.abc import Iterator

from turntap.classify.turn.rounds import Round
from turntap.text import one_line
from turntap.wire.body_paths import call_paths, value_at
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
    position, number = next(
        (at, number)
        for at in range(found.start, len(request.messages))
        for number, each in enumerate(request.messages[at].calls)
        if each is call
    )
    path = call_paths(request, position)[number]
    entry = as_object(value_at(request.body, path))
    id_keys = [key for key in ("call_id", "id") if of_id and key in entry]
    return format_path((*path, *id_keys[:1]))


def quoted(text: str) -> str:
    """Return a name or an id for evidence, with any space or control character in it made visible."""
    return one_line(repr(text[:_MAX_QUOTED]))


def message_entry(request: Request, position: int) -> Json:
    """Return the object in which a message begins. It is empty for a top-level prompt."""
    field, *rest = request.message_path(position)
    entries = request.body.get(str(field))
    return as_object(entries[int(rest[0])]) if rest and type(entries) is list else {}
