"""Compare requests: whether two are the same, how alike they are, and where they first differ."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_64, xxh3_64_intdigest

from turntap.wire.memo import NO_MEMO
from turntap.wire.types import Json, Request

_PER_REQUEST_FIELDS = frozenset({"client_metadata", "metadata", "request_id"})
_HISTORY_GAP = orjson.Fragment(b"[\0]")  # JSON never holds this byte
ABSENT: Any = object()


class RequestDifference(NamedTuple):
    """A place at which two JSON values differ, and what each has there."""

    path: str  # such as messages[2].content
    left: Any  # either may be ABSENT
    right: Any


def comparable_body(request: Request) -> Json:
    """Return the body, less what harnesses change from one sending to the next."""
    return {name: value for name, value in request.body.items() if name not in _PER_REQUEST_FIELDS}


def hash_request(request: Request, raw_body: bytes) -> int:
    """Hash a request, whatever its key order and spacing. A body that cannot be read is hashed as it is."""
    body, key, memo = comparable_body(request), request.api.history_field, request.memo
    seed, entries = xxh3_64_intdigest(request.api.encode()), body.get(key)
    if memo is NO_MEMO or type(entries) is not list or not entries:
        return xxh3_64_intdigest(_write_sorted(body) if request.body else raw_body, seed)
    # The same bytes in pieces, so that only the history's new entries are written.
    body[key] = _HISTORY_GAP
    start, ending = memo.reuse("hash", [*body, *body.values()], lambda: _hash_to_gap(body, seed))
    state = memo.fold(_add_entries, start, entries[:-1])
    state.update(_write_sorted(entries[-1]) + ending)
    return state.intdigest()


def _write_sorted(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def _hash_to_gap(body: Json, seed: int) -> tuple[xxh3_64, bytes]:
    """Return the hash of what comes before the history's entries, and the bytes that follow them."""
    start, _, ending = _write_sorted(body).partition(b"\0")
    return xxh3_64(start, seed), ending


def _add_entries(state: xxh3_64, entries: Sequence[Any]) -> xxh3_64:
    state = state.copy()
    if entries:
        state.update(_write_sorted(entries)[1:-1] + b",")
    return state


def request_features(request: Request) -> frozenset[int]:
    """Return a hash for each field, and for each item of a list. Similar requests share most of them."""
    return frozenset(
        xxh3_64_intdigest(_write_sorted([name, item]))
        for name, value in comparable_body(request).items()
        for item in (value if isinstance(value, list) else [value])
    )


def count_shared(before: Sequence[object], now: Sequence[object]) -> int:
    """Count the items that both begin with."""
    pairs = enumerate(zip(before, now, strict=False))
    return next((at for at, (old, new) in pairs if old != new), min(len(before), len(now)))


def first_difference(left: Any, right: Any, path: str = "") -> RequestDifference | None:
    if left == right:
        return None
    if isinstance(left, list) and isinstance(right, list):
        left, right = dict(enumerate(left)), dict(enumerate(right))
        step = "[{}]"
    elif isinstance(left, dict) and isinstance(right, dict):
        step = ".{}" if path else "{}"
    else:
        return RequestDifference(path, left, right)
    key = next(key for key in left | right if left.get(key, ABSENT) != right.get(key, ABSENT))
    return first_difference(left.get(key, ABSENT), right.get(key, ABSENT), path + step.format(key))
