"""The endpoint for a turn's Changes tab: how its request differs from the one before."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice, zip_longest
from typing import Any

import orjson

from turntap.store.store import Store
from turntap.text import json_text, one_line
from turntap.viewer.query import QueryParams
from turntap.viewer.shown_text import clip
from turntap.viewer.turn import load_attempt
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.request_diff import ABSENT, RequestDifference, comparable_body, first_difference
from turntap.wire.types import Json, Request

_MAX_CHANGES = 50
_MAX_CHANGED_TEXT = 3000  # characters
_SHOWN_PREFIX = 80  # of two texts' common start, this many characters are shown


def get_changes(store: Store, query: QueryParams) -> Json:
    """Compare the request with the attempt before `attempt` if there is one, or else with the turn before."""
    turn, exchange = load_attempt(store, query)
    ids = store.attempt_ids(turn.id)
    previous = ids.index(exchange.id) if query.number("attempt") else 0
    if previous:
        since, earlier = {"id": turn.id, "attempt": previous}, store.exchange(ids[previous - 1])
    elif parent := store.parent_id(turn.id):
        since, earlier = {"id": parent}, store.deciding_exchange(parent)
    else:
        return {"since": None}
    before, after = parse_exchange(earlier).request, parse_exchange(exchange).request
    return {"since": since, "unread": before.read_error or after.read_error} | compare_requests(before, after)


def compare_requests(earlier: Request, later: Request) -> Json:
    found = list(islice(_find_differences(earlier, later), _MAX_CHANGES + 1))
    return {"changes": list(map(_change_json, found[:_MAX_CHANGES])), "more": len(found) > _MAX_CHANGES}


def _change_json(difference: RequestDifference) -> Json:
    before, after = (text and clip(text, _MAX_CHANGED_TEXT) for text in _before_and_after(difference))
    return {"path": one_line(difference.path), "before": before, "after": after}


def _find_differences(earlier_request: Request, later_request: Request) -> Iterator[RequestDifference]:
    """Yield the first difference in each field, and in each item of a list such as `messages`."""
    earlier, later = comparable_body(earlier_request), comparable_body(later_request)
    for name in earlier | later:
        left, right = earlier.get(name, ABSENT), later.get(name, ABSENT)
        if isinstance(left, list) and isinstance(right, list):
            yield from _list_differences(name, left, right)
        elif difference := first_difference(left, right, name):
            yield difference


def _list_differences(name: str, left: list[Any], right: list[Any]) -> Iterator[RequestDifference]:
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


def _before_and_after(difference: RequestDifference) -> list[str | None]:
    """Return the two sides as text, with None for one that is absent. Most of a common start is left out."""
    left, right = difference.left, difference.right
    if isinstance(left, str) and isinstance(right, str):
        skipped = _common_prefix_length(left, right) - _SHOWN_PREFIX
        return [f"…{text[skipped:]}" if skipped > 0 else text for text in (left, right)]
    return [None if side is ABSENT else json_text(side, indent=True) for side in (left, right)]
