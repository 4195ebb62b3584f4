"""Compare requests: whether two are the same, how alike they are, and where they first differ."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_64_intdigest

from turntap.wire.types import Json, Request

_PER_REQUEST_FIELDS = frozenset({"client_metadata", "metadata", "request_id"})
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
    body = orjson.dumps(comparable_body(request), option=orjson.OPT_SORT_KEYS) if request.body else raw_body
    return xxh3_64_intdigest(body, xxh3_64_intdigest(request.api.encode()))


def request_features(request: Request) -> frozenset[int]:
    """Return a hash for each field, and for each item of a list. Similar requests share most of them."""
    return frozenset(
        xxh3_64_intdigest(orjson.dumps([name, item], option=orjson.OPT_SORT_KEYS))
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
