"""Finds a message as the harness wrote it, which says more than the `Message` that it was read as."""

from turntap.wire.json_values import as_object
from turntap.wire.types import Json, Request


def message_entry(request: Request, position: int) -> Json:
    """Return the object in which a message begins. It is empty for a top-level prompt."""
    field, *rest = request.message_path(position)
    entries = request.body.get(str(field))
    return as_object(entries[int(rest[0])]) if rest and type(entries) is list else {}
