"""The keywords that hold no schemas, such as `type` and `minimum`. One whose own value is unusable passes."""

import json
import math
import operator
from collections.abc import Callable, Sized
from fractions import Fraction
from typing import Any

from turntap.classify.turn.schema.budget import Budget
from turntap.wire.exact_numbers import ExactNumber
from turntap.wire.tools import JSON_TYPES
from turntap.wire.types import Json

_NUMBERS = (int, float, ExactNumber)
_TYPE_NAMES: dict[type, str] = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    ExactNumber: "number",
    type(None): "null",
}
_COMPARED_BYTES_PER_STEP = 20
_ITEMS_PER_STEP = 4

Assertion = Callable[[Any, Any, Budget], bool]
"""Given the keyword's value and the value to check, it returns whether that passes."""


def _has_type(wanted: Any, value: Any, budget: Budget) -> bool:
    names = wanted if type(wanted) is list else [wanted]
    budget.spend(len(names) // _ITEMS_PER_STEP)
    types = {JSON_TYPES.get(name.lower()) if type(name) is str else None for name in names}
    if not types or None in types or _TYPE_NAMES.get(type(value)) in types:
        return True
    if type(value) is int:
        return "number" in types
    return isinstance(value, float) and "integer" in types and value.is_integer()


def _comparable(value: Any, budget: Budget) -> object:
    """Return a key that is equal for values that JSON Schema calls equal: 1 and 1.0, but not 1 and true."""
    if type(value) in (dict, list):
        text = json.dumps(value)
        budget.spend(4 + len(text) // _COMPARED_BYTES_PER_STEP)
        return ("container", json.dumps(json.loads(text, parse_float=_parse_float), sort_keys=True))
    return ("boolean", value) if type(value) is bool else value


def _parse_float(literal: str) -> float:
    number = float(literal)
    return int(number) if number.is_integer() else number


def _is_listed(allowed: Any, value: Any, budget: Budget) -> bool:
    if type(allowed) is not list:
        return True
    if type(value) is str:
        budget.spend(len(allowed) // 100)
        return value in allowed
    budget.spend(len(allowed) // _ITEMS_PER_STEP)
    key = _comparable(value, budget)
    return any(_comparable(each, budget) == key for each in allowed)


def _is_constant(constant: Any, value: Any, budget: Budget) -> bool:
    return _is_listed([constant], value, budget)


def _has_unique_items(wanted: Any, value: Any, budget: Budget) -> bool:
    if wanted is not True or type(value) is not list:
        return True
    budget.spend(len(value) // _ITEMS_PER_STEP)
    return len({_comparable(item, budget) for item in value}) == len(value)


def _is_multiple(divisor: Any, value: Any, budget: Budget) -> bool:
    if type(divisor) not in _NUMBERS or type(value) not in _NUMBERS or divisor <= 0:
        return True
    budget.spend(4)
    return math.isfinite(value) and Fraction(str(value)) % Fraction(str(divisor)) == 0


def _limit_number(holds: Callable[[Any, Any], bool]) -> Assertion:
    def check(limit: Any, value: Any, _: Budget) -> bool:
        return type(limit) not in _NUMBERS or type(value) not in _NUMBERS or holds(value, limit)

    return check


def _limit_length(kind: type[Sized], holds: Callable[[Any, Any], bool]) -> Assertion:
    def check(limit: Any, value: Any, _: Budget) -> bool:
        return type(limit) not in _NUMBERS or type(value) is not kind or limit < 0 or holds(len(value), limit)

    return check


def read_bound(schema: Json, keyword: str) -> Any:
    """Return a keyword's value. In draft 4, `exclusiveMinimum: true` stands for the value of `minimum`."""
    wanted = schema[keyword]
    if wanted is True and keyword.startswith("exclusive"):
        return schema.get(keyword.removeprefix("exclusive").lower())
    return wanted


ASSERTIONS: dict[str, Assertion] = {
    "type": _has_type,
    "enum": _is_listed,
    "const": _is_constant,
    "uniqueItems": _has_unique_items,
    "multipleOf": _is_multiple,
    "minimum": _limit_number(operator.ge),
    "maximum": _limit_number(operator.le),
    "exclusiveMinimum": _limit_number(operator.gt),
    "exclusiveMaximum": _limit_number(operator.lt),
    "minLength": _limit_length(str, operator.ge),
    "maxLength": _limit_length(str, operator.le),
    "minItems": _limit_length(list, operator.ge),
    "maxItems": _limit_length(list, operator.le),
    "minProperties": _limit_length(dict, operator.ge),
    "maxProperties": _limit_length(dict, operator.le),
}
