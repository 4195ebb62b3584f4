"""Describes the differences between two JSON values for the page, and counts those that it leaves out."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from textwrap import indent
from typing import Any

from turntap.text import json_text, one_line
from turntap.viewer.shown_text import clip
from turntap.wire.json_diff import ChangedRange, JsonDifference, find_differences, find_text_changes
from turntap.wire.request_diff import ABSENT
from turntap.wire.types import Json, format_path

MAX_DIFFERENCES, MAX_PLACES = 200, 30  # in two values, and in one text
_CONTEXT = 80  # characters on each side of a change
_MAX_CHANGED = 10_000  # characters


def differences_json(before: Any, after: Any) -> Json:
    found = find_differences(before, after)
    changes = list(map(_difference_json, islice(found, MAX_DIFFERENCES)))
    return {"changes": changes, "left_out": sum(1 for _ in found)}


def text_changes_json(before: str, after: str) -> Json:
    """Describe each place at which a text changed, with the words around it."""
    groups = list(_group_nearby(find_text_changes(before, after)))
    places = [
        {
            "line": after.count("\n", 0, group[0].new_start) + 1 if "\n" in after else None,
            "before": _marked_text(before, [(each.start, each.end) for each in group]),
            "after": _marked_text(after, [(each.new_start, each.new_end) for each in group]),
        }
        for group in groups[:MAX_PLACES]
    ]
    return {"places": places, "left_out": len(groups) - len(places)}


def _difference_json(difference: JsonDifference) -> Json:
    path, kind, before, after = difference
    head = {"path": one_line(format_path(path)), "kind": kind}
    if type(before) is type(after) is str:
        return head | text_changes_json(before, after)
    old, new = (None if side is ABSENT else [clip(_readable(side), _MAX_CHANGED)] for side in (before, after))
    return head | {"places": [{"line": None, "before": old, "after": new}], "left_out": 0}


def _group_nearby(ranges: Sequence[ChangedRange]) -> Iterator[list[ChangedRange]]:
    """Join the changes whose surrounding words would overlap, while they are few enough to read together."""
    group: list[ChangedRange] = []
    for each in ranges:
        if group and (each.start - group[-1].end > 2 * _CONTEXT or len(group) == MAX_PLACES):
            yield group
            group = []
        group.append(each)
    if group:
        yield group


def _marked_text(text: str, ranges: Sequence[tuple[int, int]]) -> list[str]:
    """Return the ranges and the text around them. Unchanged and changed pieces alternate, from an unchanged one."""
    start, end = max(ranges[0][0] - _CONTEXT, 0), ranges[-1][1] + _CONTEXT
    edges = [start, *(edge for each in ranges for edge in each), end]
    pieces = [clip(text[left:right], _MAX_CHANGED) for left, right in pairwise(edges)]
    pieces[0] = ("…" if start else "") + pieces[0]
    pieces[-1] += "…" if end < len(text) else ""
    return pieces


def _readable(value: Any) -> str:
    """Write a value with a line for each field, and with a text of several lines as those lines."""
    if type(value) is str and "\n" in value:
        return value
    if type(value) is str and '"' in value:  # as a call's arguments have, which escapes would bury
        return f"'{value}'"
    if type(value) is list and any(type(item) in (dict, list) for item in value):
        return "\n".join(f"- {indent(_readable(item), '  ').removeprefix('  ')}" for item in value)
    if type(value) is not dict or not value:
        return json_text(value)
    lines = []
    for key, member in value.items():
        text = _readable(member)
        is_block = "\n" in text or text.startswith("- ") or (type(member) is dict and member)
        lines.append(f"{key}:\n{indent(text, '  ')}" if is_block else f"{key}: {text}")
    return "\n".join(lines)
