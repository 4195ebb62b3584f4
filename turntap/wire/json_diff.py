"""Finds every difference between two JSON values, and the changed places within two texts."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from enum import StrEnum
from itertools import accumulate, zip_longest
from typing import Any, NamedTuple

import orjson

from turntap.wire.json_values import as_object, as_text
from turntap.wire.request_diff import ABSENT, count_shared
from turntap.wire.types import JsonPath

_MAX_ALIGNED = 3000  # items on a side. difflib's time grows with their square
_PHRASE = re.compile(r".*?(?:[\n,.]|\\n)|.+")  # arguments have their line ends as escapes


class DifferenceKind(StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"
    REORDERED = "reordered"  # an object's keys, which then are the two sides. A prompt shows their order


class JsonDifference(NamedTuple):
    """One place at which two values differ. The path is in the later value, unless the place was removed."""

    path: JsonPath
    kind: DifferenceKind
    before: Any  # either may be ABSENT
    after: Any


class ChangedRange(NamedTuple):
    """The items or characters of the earlier side that gave way to those of the later."""

    start: int
    end: int
    new_start: int
    new_end: int


def find_differences(before: Any, after: Any, path: JsonPath = ()) -> Iterator[JsonDifference]:
    """Yield them in the values' order. Lists are lined up, so dropping one item does not change all that follow."""
    if before is ABSENT or after is ABSENT:
        yield JsonDifference(
            path, DifferenceKind.ADDED if before is ABSENT else DifferenceKind.REMOVED, before, after
        )
    elif type(before) is type(after) is dict:
        old_order, new_order = (
            [key for key in before if key in after],
            [key for key in after if key in before],
        )
        if path and old_order != new_order:
            yield JsonDifference(path, DifferenceKind.REORDERED, old_order, new_order)
        for key in before | after:
            yield from find_differences(before.get(key, ABSENT), after.get(key, ABSENT), (*path, key))
    elif type(before) is type(after) is list:
        for old, new in _pair_changed_items(before, after):
            left, right = ABSENT if old is None else before[old], ABSENT if new is None else after[new]
            yield from find_differences(left, right, (*path, (old or 0) if new is None else new))
    elif orjson.dumps(before) != orjson.dumps(after):  # in Python, 1 == 1.0 == True
        yield JsonDifference(path, DifferenceKind.CHANGED, before, after)


def _pair_changed_items(before: list[Any], after: list[Any]) -> Iterator[tuple[int | None, int | None]]:
    """Yield the positions of each item that may have changed, with None on the side that lacks it."""
    for block in _changed_ranges(list(map(orjson.dumps, before)), list(map(orjson.dumps, after))):
        old, new = range(block.start, block.end), range(block.new_start, block.new_end)
        old_names, new_names = [_identity(before[at]) for at in old], [_identity(after[at]) for at in new]
        old_at = new_at = 0
        for gap in _changed_ranges(old_names, new_names):
            yield from zip(old[old_at : gap.start], new[new_at : gap.new_start], strict=True)
            yield from ((at, None) for at in old[gap.start : gap.end])
            yield from ((None, at) for at in new[gap.new_start : gap.new_end])
            old_at, new_at = gap.end, gap.new_end
        yield from zip_longest(old[old_at:], new[new_at:])


def _identity(item: Any) -> tuple[str, ...]:
    """Return what tells an edited message or tool from another that took its place."""
    fields = as_object(item)
    name = as_object(fields.get("function")).get("name", fields.get("name"))
    return as_text(fields.get("role")), as_text(name)


def _changed_ranges(before: Sequence[Any], after: Sequence[Any]) -> list[ChangedRange]:
    whole = _trim(before, after, ChangedRange(0, len(before), 0, len(after)))
    old, new = before[whole.start : whole.end], after[whole.new_start : whole.new_end]
    if not old and not new:
        return []
    if max(len(old), len(new)) > _MAX_ALIGNED:
        ranges = list(_ranges_between_unique_items(old, new))
    else:
        opcodes = SequenceMatcher(None, old, new).get_opcodes()
        ranges = [ChangedRange(*edges) for kind, *edges in opcodes if kind != "equal"]
    return [ChangedRange(*(whole.start + at for at in each)) for each in ranges]  # both were trimmed alike


def _ranges_between_unique_items(before: Sequence[Any], after: Sequence[Any]) -> Iterator[ChangedRange]:
    """Line up two long lists in linear time, by the items that each has just once."""
    old_counts, new_counts = Counter(before), Counter(after)
    places = {item: at for at, item in enumerate(after) if old_counts[item] == new_counts[item] == 1}
    anchors = [(at, places[item]) for at, item in enumerate(before) if item in places]
    start = new_start = 0
    for end, new_end in [*anchors, (len(before), len(after))]:
        if new_end >= new_start:
            gap = _trim(before, after, ChangedRange(start, end, new_start, new_end))
            if gap.start < gap.end or gap.new_start < gap.new_end:
                yield gap
            start, new_start = end + 1, new_end + 1


def _trim(before: Sequence[Any], after: Sequence[Any], within: ChangedRange) -> ChangedRange:
    """Leave out what the two sides of a range begin and end with."""
    start, end, new_start, new_end = within
    head = count_shared(before[start:end], after[new_start:new_end])
    tail = count_shared(before[start + head : end][::-1], after[new_start + head : new_end][::-1])
    return ChangedRange(start + head, end - tail, new_start + head, new_end - tail)


def find_text_changes(before: str, after: str) -> list[ChangedRange]:
    """Return the characters that changed, in order. All between two ranges is the same in both texts."""
    old, new = _PHRASE.findall(before), _PHRASE.findall(after)
    old_edges, new_edges = [0, *accumulate(map(len, old))], [0, *accumulate(map(len, new))]
    ranges = (
        ChangedRange(old_edges[start], old_edges[end], new_edges[new_start], new_edges[new_end])
        for start, end, new_start, new_end in _changed_ranges(old, new)
    )
    return [_trim(before, after, each) for each in ranges]
