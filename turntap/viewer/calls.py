"""Describes a tool call for the page, with its arguments as a list of fields that can be read as they are."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

from turntap.text import json_text, one_line
from turntap.viewer.shown_text import MAX_TEXT, clip
from turntap.wire.types import Json, JsonPath, ToolCall, format_path

_MAX_FIELDS, _MAX_DEPTH, _LINE_WIDTH = 200, 8, 80
_NOT_A_NUMBER = re.compile(r"[:,\[]\s{0,8}-?(?:NaN|Infinity)\s{0,8}[,\]}]")  # these are parsed as null
_READS_AS_JSON = re.compile(r"""[\s"\[{]|-?\d[\d.eE+-]*$|(?:true|false|null|)$""")


def call_json(call: ToolCall, limit: int = MAX_TEXT) -> Json:
    """Describe a call. Values go as text, since a browser would round large numbers and reorder keys.

    It has `fields`, or else `raw`: its arguments as they were written.
    """
    faulty = {problem.path for problem in call.problems}
    fields = None if _NOT_A_NUMBER.search(call.raw) else fields_json(call.arguments, faulty, limit)
    raw = "" if fields is not None else call.raw or (call.arguments and _value_text(call.arguments)) or ""
    return {
        "id": one_line(call.id, 80),
        "name": one_line(call.name),
        "summary": summarise_arguments(call),
        "fields": fields or [],
        "raw": clip(raw, limit),
        "errors": call.errors,
        "repairs": call.repairs,
        "problems": [problem.record() for problem in call.problems],
    }


def summarise_arguments(call: ToolCall) -> str:
    """Return the first few values on one line, strings first, to tell parallel calls apart."""
    if call.arguments is None:
        return one_line(call.raw, _LINE_WIDTH)
    first = list(islice(call.arguments.items(), 6))
    texts = [value for _, value in first if type(value) is str]
    others = [f"{name}: {json_text(value)}" for name, value in first if type(value) is not str]
    return one_line(", ".join([*texts, *others]), _LINE_WIDTH)


def fields_json(
    values: Json | None,
    faulty: Collection[str] = (),
    limit: int = MAX_TEXT,
    show_text: Callable[[str, int], str] = clip,
) -> list[Json] | None:
    """List an object's values, or return None if they are too many.

    A text of several lines, or a value whose path is in `faulty`, is a field of its own, however deep it lies.
    """
    if values is None:
        return None
    found = (each for name, value in values.items() for each in _split(value, (name,), faulty))
    leaves = list(islice(found, _MAX_FIELDS + 1))
    if len(leaves) > _MAX_FIELDS:
        return None
    return [
        {"path": path, "text": show_text(_field_text(value, path in faulty), limit), "faulty": path in faulty}
        for path, value in leaves
    ]


def _split(value: Any, path: JsonPath, faulty: Collection[str]) -> Iterator[tuple[str, Any]]:
    place = one_line(format_path(path), 100)  # as a problem's path is written
    holds_fault = any(each.startswith((f"{place}.", f"{place}[")) for each in faulty)
    if value and type(value) in (dict, list) and len(path) < _MAX_DEPTH and (holds_fault or has_lines(value)):
        for step, inner in value.items() if type(value) is dict else enumerate(value):
            yield from _split(inner, (*path, step), faulty)
    else:
        yield place, value


def has_lines(value: Any, depth: int = _MAX_DEPTH) -> bool:
    """Return whether a JSON value is or holds a text of several lines."""
    if type(value) in (dict, list) and depth:
        return any(has_lines(each, depth - 1) for each in (value.values() if type(value) is dict else value))
    return type(value) is str and "\n" in value


def _field_text(value: Any, is_faulty: bool) -> str:
    """Write a string bare, unless it could be taken for another type, or its ends would not show."""
    if type(value) is not str:
        return _value_text(value)
    needs_quotes = is_faulty or _READS_AS_JSON.match(value) or value[-1].isspace()
    return json_text(value) if needs_quotes and "\n" not in value else value


def _value_text(value: Any) -> str:
    line = json_text(value)
    return line if len(line) <= _LINE_WIDTH else json_text(value, indent=True)
