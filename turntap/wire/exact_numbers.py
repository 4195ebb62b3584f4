"""Keeps the digits of a JSON number that a float would round, such as an integer over 64 bits."""

import json
import re
import secrets
import sys
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any, Self

import orjson

_LONG = 16  # characters. A float holds any shorter number
_STRIDE = 4
_DIGITS_AS_ZEROS = bytes(ord("0") if byte in b"0123456789." else ord(" ") for byte in range(256))
_LONG_RUN, _SAMPLED_RUN = b"0" * _LONG, b"0" * (_LONG // _STRIDE)
_NUMBER = re.compile(rb"-?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?(?=\s*+(?:[,\]}]|\Z))")
_BEFORE_NUMBER = b"-:,[ \t\r\n"
_MARK = secrets.token_hex(16)  # no text holds it by chance
_MARKED = re.compile(f'"{_MARK}([^"]++)"')


class ExactNumber(float, Enum):
    """The nearest float, which `orjson.dumps` writes with the digits that were read.

    It is an Enum with no named members because orjson writes an Enum's value, so no caller needs an option.
    """

    _value_: Any

    @classmethod
    def read(cls, literal: str) -> Self:
        number = float.__new__(cls, max(-sys.float_info.max, min(float(literal), sys.float_info.max)))
        number._name_, number._value_ = literal, orjson.Fragment(literal)
        return number

    def __repr__(self) -> str:
        return self._name_

    def __str__(self) -> str:
        return self._name_

    def __format__(self, form: str) -> str:
        return format(float(self), form) if form else self._name_

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return ExactNumber.read, (self._name_,)


def read_number(literal: str) -> int | float:
    """Read a JSON number. It is an `ExactNumber` only where an int of 64 bits or a float would change it."""
    with suppress(orjson.JSONDecodeError, ArithmeticError):
        number: int | float = orjson.loads(literal)
        if type(number) is int or len(literal) < _LONG:
            return number
        if not literal.lstrip("-").isdigit() and Decimal(repr(number)) == Decimal(literal):
            return number
    return ExactNumber.read(literal)


def may_hold_exact_number(data: bytes | str) -> bool:
    """Return whether JSON may hold a number that `orjson.loads` rounds. Most is cleared by every fourth byte."""
    sample = data[::_STRIDE]
    if _SAMPLED_RUN not in _as_bytes(sample).translate(_DIGITS_AS_ZEROS):
        return False
    data = _as_bytes(data)
    digits, end = data.translate(_DIGITS_AS_ZEROS) + b" ", 0
    while (start := digits.find(_LONG_RUN, end)) >= 0:
        end = digits.find(b" ", start)
        before = data[max(start - 1, 0) : start]
        found = _NUMBER.match(data, start - (before == b"-")) if before in _BEFORE_NUMBER else None
        if found and type(read_number(found[0].decode())) is ExactNumber:
            return True
    return False


def _as_bytes(data: bytes | str) -> bytes:
    return data.encode("ascii", "replace") if isinstance(data, str) else data


def write_spaced_json(value: Any, **layout: Any) -> str:
    """Write JSON as `json.dumps` does, which is how prompts show it, but with each `ExactNumber` whole."""
    text = json.dumps(_mark_exact_numbers(value), **{"ensure_ascii": False, **layout})
    return _MARKED.sub(r"\1", text) if _MARK in text else text


def _mark_exact_numbers(value: Any) -> Any:
    if type(value) is dict:
        return {key: each if type(each) is str else _mark_exact_numbers(each) for key, each in value.items()}
    if type(value) is list:
        return list(map(_mark_exact_numbers, value))
    return f"{_MARK}{value}" if type(value) is ExactNumber else value
