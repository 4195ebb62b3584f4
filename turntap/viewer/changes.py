"""How one request differs from another."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice, zip_longest
from typing import Any

import orjson

from turntap.text import json_text, one_line
from turntap.viewer.reading import shown
from turntap.wire.request_diff import ABSENT, Difference, comparable_body, first_difference
from turntap.wire.types import Json, Request

MOST_CHANGES = 50
_MOST_CHARACTERS = 3000
_LEAD = 80  # of two texts' common start, this much is shown


def changes_between(earlier: Request, later: Request) -> Json:
    found = list(islice(_differences(comparable_body(earlier), comparable_body(later)), MOST_CHANGES + 1))
    return {"changes": [_record(each) for each in found[:MOST_CHANGES]], "more": len(found) > MOST_CHANGES}


def _differences(earlier: Json, later: Json) -> Iterator[Difference]:
    for name in earlier | later:
        left, right = earlier.get(name, ABSENT), later.get(name, ABSENT)
        if isinstance(left, list) and isinstance(right, list):
            yield from _in_lists(name, left, right)
        elif difference := first_difference(left, right, name):
            yield difference


def _in_lists(name: str, left: list[Any], right: list[Any]) -> Iterator[Difference]:
    """Items are lined up first, so that dropping one message does not change all that follow."""
    keys = [[orjson.dumps(item, option=orjson.OPT_SORT_KEYS) for item in side] for side in (left, right)]
    same = _common_start(*keys)
    for kind, i, i_end, j, j_end in SequenceMatcher(None, keys[0][same:], keys[1][same:]).get_opcodes():
        if kind == "equal":
            continue
        for old, new in zip_longest(range(same + i, same + i_end), range(same + j, same + j_end)):
            before, after = ABSENT if old is None else left[old], ABSENT if new is None else right[new]
            if difference := first_difference(before, after, f"{name}[{old if new is None else new}]"):
                yield difference


def _common_start(left: Sequence[object], right: Sequence[object]) -> int:
    unequal = (at for at, (old, new) in enumerate(zip(left, right, strict=False)) if old != new)
    return next(unequal, min(len(left), len(right)))


def _record(difference: Difference) -> Json:
    path, left, right = difference
    if isinstance(left, str) and isinstance(right, str):
        skipped = _common_start(left, right) - _LEAD
        texts: list[str | None] = [f"…{text[skipped:]}" if skipped > 0 else text for text in (left, right)]
    else:
        texts = [None if side is ABSENT else json_text(side, indent=True) for side in (left, right)]
    before, after = (text and shown(text, _MOST_CHARACTERS) for text in texts)
    return {"path": one_line(path), "before": before, "after": after}
