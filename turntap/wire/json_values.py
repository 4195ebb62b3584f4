"""Parse JSON that cannot be trusted, and read its fields when any of them may have any type."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import orjson

from turntap.wire.exact_numbers import may_hold_exact_number, read_number, write_spaced_json
from turntap.wire.types import Json

MAX_DEPTH = 240  # orjson writes 254 levels, and what we read gets wrapped in a few more
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
MAX_DENSE_VALUES = 2_000_000
_MIN_BYTES_PER_VALUE = 12  # with fewer, parsed JSON takes tens of times the memory of its text
_WRAPPINGS = 254 - MAX_DEPTH
_ALL_BUT_VALUE_MARKS = bytes(set(range(256)) - set(b",[{"))  # one of these three comes before each value
_COUNTING_STEP = 2**18
_LAST_TOKEN = re.compile(r"[\w.+\\-]{0,12}\s*+")  # the start of a word, a number or an escape


class UnreadableError(ValueError):
    """The bytes are not what they should be. The message completes "The body ..."."""


class CutError(UnreadableError):
    """The JSON is valid until it breaks off."""


class TooBigError(UnreadableError):
    """The bytes may be valid, but they are past one of our limits."""


def parse_json(data: bytes | str, constant: Callable[[str], None] = lambda _: None) -> Any:
    """Parse JSON, and round no number. Strings may hold half a surrogate pair. NaN and Infinity go to `constant`."""
    if len(data) > MAX_DENSE_VALUES:
        check_density(data if isinstance(data, bytes) else data.encode(errors="replace"))
    try:
        return parse_strict_json(data)
    except orjson.JSONDecodeError:
        text = data if isinstance(data, str) else data.decode("utf-8-sig", "replace")
    try:  # Python servers and clients write these, and orjson refuses them
        return json.loads(text, parse_constant=constant, parse_int=read_number, parse_float=read_number)
    except RecursionError:
        raise TooBigError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        cut = error.msg.startswith("Unterminated string") or _LAST_TOKEN.fullmatch(text, error.pos)
        error_type = CutError if cut else UnreadableError
        raise error_type(f"is not JSON ({error})") from None


def parse_strict_json(data: bytes | str) -> Any:
    """Parse as `orjson.loads` does, and with its errors, but round no number."""
    value = orjson.loads(data)
    if may_hold_exact_number(data):
        with suppress(RecursionError):  # too deep to be written again
            return json.loads(data, parse_int=read_number, parse_float=read_number)
    return value


def parse_writable(data: bytes) -> tuple[Any, bool]:
    """Return `make_writable(parse_json(data))`, and whether `data` is *compact*: just what orjson writes for that.

    Most harnesses' JSON is. No number of it can have been rounded, which spares the search for one.
    """
    check_density(data)
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
        value = orjson.loads(data)
        written = orjson.dumps(_wrap(value))
        is_compact = len(written) == len(data) + 2 * _WRAPPINGS and written.startswith(data, _WRAPPINGS)
        if is_compact or not may_hold_exact_number(data):
            return value, is_compact
    return make_writable(parse_json(data)), False


def count_values(data: bytes) -> int:
    """Return at least the number of values in some JSON, without parsing it."""
    return len(data.translate(None, _ALL_BUT_VALUE_MARKS))


def check_density(data: bytes) -> None:
    """Raise TooBigError for JSON that `is_dense`."""
    if is_dense(data):
        raise TooBigError(f"holds more small JSON values than the limit of {MAX_DENSE_VALUES:,}")


def is_dense(data: bytes) -> bool:
    """Return whether JSON holds too many values for its size to be parsed. It is searched, and not parsed."""
    if len(data) <= MAX_DENSE_VALUES:
        return False
    limit = max(MAX_DENSE_VALUES, len(data) // _MIN_BYTES_PER_VALUE)
    steps = (data[start : start + _COUNTING_STEP] for start in range(0, len(data), _COUNTING_STEP))
    if sum(map(count_values, steps)) <= limit:
        return False
    # A text may be full of commas too, as a CSV file is. So count again, outside the strings.
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    values, in_string = 0, False
    for start in range(0, len(unescaped), _COUNTING_STEP):
        pieces = unescaped[start : start + _COUNTING_STEP].split(b'"')
        values += count_values(b"".join(pieces[in_string::2]))
        if values > limit:
            return True
        in_string ^= len(pieces) % 2 == 0
    return False


def make_writable(value: Any) -> Any:
    """Return a parsed value in a form that orjson can write again. Raises TooBigError if it is too deep."""
    wrapped = _wrap(value)
    try:
        orjson.dumps(wrapped)
    except orjson.JSONEncodeError:
        try:
            wrapped = parse_json(fix_surrogates(write_spaced_json(wrapped)))
            orjson.dumps(wrapped)
        except (RecursionError, orjson.JSONEncodeError, UnreadableError):
            raise TooBigError(TOO_DEEP) from None
        for _ in range(_WRAPPINGS):
            (wrapped,) = wrapped
        return wrapped
    return value


def _wrap(value: Any) -> Any:
    """Put a value in extra lists, so that orjson's own limit on depth tests ours."""
    for _ in range(_WRAPPINGS):
        value = [value]
    return value


def fix_surrogates(text: str) -> str:
    """Join the halves of surrogate pairs, and replace a half that stands alone."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def as_text(value: Any) -> str:
    return value if type(value) is str else ""


def as_object(value: Any) -> Json:
    return value if type(value) is dict else {}


def as_objects(value: Any) -> list[Json]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def as_count(value: Any) -> int | None:
    """Return a whole number from 0 up, small enough that sums of counts still fit a database's integer."""
    return value if type(value) is int and 0 <= value < 2**48 else None
