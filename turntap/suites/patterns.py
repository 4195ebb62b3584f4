"""Matching an argument in turntap's own suite format.

A *pattern* is the expected value itself, in which any part may be a *wrapper*: `$one_of`, `$any` or `$optional`.
"""

from typing import Any
from unicodedata import normalize

from turntap.suites.case import CaseError, FailureTag
from turntap.wire.json_values import as_object
from turntap.wire.types import Json

ONE_OF = "$one_of"  # a list of patterns
ANY = "$any"  # any value of this example's type
OPTIONAL = "$optional"  # this pattern, or left out
_WRAPPERS = (ONE_OF, ANY, OPTIONAL)
MAX_DEPTH = 32


def check_value(value: Any, pattern: Any, declared: Json) -> FailureTag | None:
    """Return how the value fails the pattern, or None if it matches. `declared` is the parameter's schema."""
    if _matches(value, pattern) or (is_optional(pattern) and is_default(value, declared)):
        return None
    same_type = any(_json_type(value) is _json_type(example(choice)) for choice in _choices(pattern))
    return FailureTag.WRONG_ARG_VALUE if same_type else FailureTag.WRONG_ARG_TYPE


def is_optional(pattern: Any) -> bool:
    return _wrapper(pattern) == OPTIONAL


def is_default(value: Any, declared: Json) -> bool:
    """Whether the value is the parameter's default, which is the same as leaving the argument out."""
    return "default" in declared and _matches(value, declared["default"])


def example(pattern: Any, given: Any = None) -> Any:
    """Return a value that the pattern allows. Where it leaves a choice, make the one that `given` made."""
    choices = _choices(pattern)
    choice = next((choice for choice in choices if _matches(given, choice)), choices[0])
    if _wrapper(choice) == ANY:
        return given if _matches(given, choice) else choice[ANY]
    if type(choice) is list:
        items = given if type(given) is list and len(given) == len(choice) else [None] * len(choice)
        return [example(inner, item) for inner, item in zip(choice, items, strict=True)]
    return example_members(choice, as_object(given)) if type(choice) is dict else choice


def example_members(members: Json, given: Json) -> Json:
    """Return an example of an object, with only those optional members that `given` has."""
    names = (name for name in members if name in given or not is_optional(members[name]))
    return {name: example(members[name], given.get(name)) for name in names}


def validate_pattern(pattern: Any, depth: int = 0) -> None:
    """Raise CaseError if the pattern misuses a wrapper or is too deep."""
    if depth > MAX_DEPTH:
        problem = f"An expected argument is nested deeper than the limit of {MAX_DEPTH} levels."
        raise CaseError(f"{problem} Flatten it.")
    if type(pattern) is dict:
        wrappers = [wrapper for wrapper in _WRAPPERS if wrapper in pattern]
        if wrappers and len(pattern) > 1:
            raise CaseError(f"{wrappers[0]} has other keys beside it. Put one wrapper inside the other.")
        if ONE_OF in pattern and not (type(pattern[ONE_OF]) is list and pattern[ONE_OF]):
            raise CaseError(f"{ONE_OF} holds no list. Give it a list of one or more values.")
        pattern = list(pattern.values())
    if type(pattern) is list:
        for inner in pattern:
            validate_pattern(inner, depth + 1)


def _wrapper(pattern: Any) -> str | None:
    only_key = next(iter(pattern)) if type(pattern) is dict and len(pattern) == 1 else None
    return only_key if only_key in _WRAPPERS else None


def _choices(pattern: Any) -> list[Any]:
    """Return the patterns that this one allows, with `$one_of` and `$optional` unwrapped."""
    wrapper = _wrapper(pattern)
    if wrapper == ONE_OF:
        return [choice for inner in pattern[ONE_OF] for choice in _choices(inner)]
    return _choices(pattern[OPTIONAL]) if wrapper == OPTIONAL else [pattern]


def _matches(value: Any, pattern: Any) -> bool:
    wrapper = _wrapper(pattern)
    if wrapper == ANY:
        return _json_type(value) is _json_type(pattern[ANY])
    if wrapper:
        return any(_matches(value, choice) for choice in _choices(pattern))
    if _json_type(value) is not _json_type(pattern):
        return False
    if type(pattern) is str:
        return _normalised_words(value) == _normalised_words(pattern)
    if type(pattern) is list:
        return len(value) == len(pattern) and all(map(_matches, value, pattern))
    if type(pattern) is dict:
        return value.keys() <= pattern.keys() and all(
            _matches(value[name], inner) if name in value else is_optional(inner)
            for name, inner in pattern.items()
        )
    return bool(value == pattern)


def _normalised_words(text: str) -> list[str]:
    return normalize("NFC", text).casefold().split()


def _json_type(value: Any) -> type:
    return float if type(value) is int else type(value)  # JSON has one type of number
