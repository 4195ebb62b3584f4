"""Replaces the arguments of earlier calls that a server refuses, and nothing else in the history."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from turntap.channels.repair.body_copy import BodyCopy
from turntap.classify.reasons.refusals import RefusalReason
from turntap.classify.turn.refusals.arguments import find_bad_arguments, takes_object_arguments
from turntap.wire.json_values import UnreadableError, as_object, make_writable, parse_json
from turntap.wire.tools import arguments_text
from turntap.wire.types import Json, Request, ToolCall

_MAX_LAYERS = 4  # of encoding, as many as the classifier sees through


def replace_bad_arguments(request: Request, faults: Collection[RefusalReason]) -> Json | None:
    """Return the body with the arguments that have one of these faults in the API's form, or None if none has."""
    found = [bad for bad in find_bad_arguments(request) if bad.reason in faults]
    if not found:
        return None
    edited, takes_object = BodyCopy(request.body), takes_object_arguments(request.api)
    for bad in found:
        arguments = _decode_arguments(bad.value)
        written = arguments if takes_object else arguments_text(ToolCall(bad.tool, arguments))
        edited.open(bad.path[:-1])[bad.path[-1]] = written
    return edited.body


def _decode_arguments(value: Any) -> Json:
    """Return the object under any layers of encoding. Broken arguments become empty, and are never completed."""
    with suppress(UnreadableError):
        for _ in range(_MAX_LAYERS):
            if type(value) is str:
                value = make_writable(parse_json(value))
    return as_object(value)
