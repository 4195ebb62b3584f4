"""List how one request differs from an earlier one, for a turn's Changes tab."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice, zip_longest
from typing import Any

import orjson

from turntap.text import json_text, one_line
from turntap.viewer.display import clip
from turntap.wire.request_diff import ABSENT, Difference, comparable_body, first_difference
from turntap.wire.types import Json, Request

_MAX_CHANGES = 50
_MAX_CHARACTERS = 3000
_SHOWN_PREFIX = 80  # of two texts' common start, this many characters are shown


def compare_requests(earlier: Request, later: Request) -> Json:
    found = list(islice(_differences(comparable_body(earlier), comparable_body(later)), _MAX_CHANGES + 1))
    return {"changes": list(map(_change_json, found[:_MAX_CHANGES])), "more": len(found) > _MAX_CHANGES}


def _differences(earlier: Json, later: Json) -> Iterator[Difference]:
    for name in earlier | later:
        left, right = earlier.get(name, ABSENT), later.get(name, ABSENT)
        if isinstance(left, list) and isinstance(right, list):
            yield from _list_differences(name, left, right)
        elif difference := first_difference(left, right, name):
            yield difference


def _list_differences(name: str, left: list[Any], right: list[Any]) -> Iterator[Difference]:
    """Compare the items after lining them up, so that dropping one message does not change all that follow."""
    left_keys = [orjson.dumps(item, option=orjson.OPT_SORT_KEYS) for item in left]
    right_keys = [orjson.dumps(item, option=orjson.OPT_SORT_KEYS) for item in right]
    same = _common_prefix_length(left_keys, right_keys)
    for kind, i, i_end, j, j_end in SequenceMatcher(None, left_keys[same:], right_keys[same:]).get_opcodes():
        if kind == "equal":
            continue
        for old, new in zip_longest(range(same + i, same + i_end), range(same + j, same + j_end)):
            before = ABSENT if old is None else left[old]
            after = ABSENT if new is None else right[new]
            if difference := first_difference(before, after, f"{name}[{old if new is None else new}]"):
                yield difference


def _common_prefix_length(left: Sequence[object], right: Sequence[object]) -> int:
    unequal = (index for index, (old, new) in enumerate(zip(left, right, strict=False)) if old != new)
    return next(unequal, min(len(left), len(right)))


def _change_json(difference: Difference) -> Json:
    left, right = difference.left, difference.right
    if isinstance(left, str) and isinstance(right, str):
        skipped = _common_prefix_length(left, right) - _SHOWN_PREFIX
        texts: list[str | None] = [f"…{text[skipped:]}" if skipped > 0 else text for text in (left, right)]
    else:
        texts = [None if side is ABSENT else json_text(side, indent=True) for side in (left, right)]
    before, after = (text and clip(text, _MAX_CHARACTERS) for text in texts)
    return {"path": one_line(difference.path), "before": before, "after": after}
