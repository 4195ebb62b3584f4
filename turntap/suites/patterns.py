"""Our own rules for a value. A pattern is the value itself, in which any part may be one of three wrappers."""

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


def fault(value: Any, pattern: Any, declared: Json) -> FailureTag | None:
    if any(_fits(value, form) for form in _forms(pattern)):
        return None
    if is_optional(pattern) and is_default(value, declared):
        return None
    same_kind = any(_kind(value) is _kind(example(form)) for form in _forms(pattern))
    return FailureTag.WRONG_ARG_VALUE if same_kind else FailureTag.WRONG_ARG_TYPE


def is_optional(pattern: Any) -> bool:
    return _wrapper(pattern) == OPTIONAL


def is_default(value: Any, declared: Json) -> bool:
    """Spelling out a default is the same as leaving the argument out."""
    return "default" in declared and _fits(value, declared["default"])


def example(pattern: Any, given: Any = None) -> Any:
    """A value that the pattern allows. Where it leaves a choice, that is the one which `given` made."""
    forms = _forms(pattern)
    form = next((form for form in forms if _fits(given, form)), forms[0])
    if _wrapper(form) == ANY:
        return given if _fits(given, form) else form[ANY]
    if type(form) is list:
        items = given if type(given) is list and len(given) == len(form) else [None] * len(form)
        return [example(inner, item) for inner, item in zip(form, items, strict=True)]
    return example_members(form, as_object(given)) if type(form) is dict else form


def example_members(members: Json, given: Json) -> Json:
    wanted = (name for name in members if name in given or not is_optional(members[name]))
    return {name: example(members[name], given.get(name)) for name in wanted}


def check(pattern: Any, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise CaseError(
            f"An expected argument is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."
        )
    if type(pattern) is dict:
        if len(pattern) > 1 and (wrapper := next((each for each in _WRAPPERS if each in pattern), None)):
            raise CaseError(f"{wrapper} has other keys beside it. Put one wrapper inside the other.")
        if ONE_OF in pattern and not (type(pattern[ONE_OF]) is list and pattern[ONE_OF]):
            raise CaseError(f"{ONE_OF} holds no list. Give it a list of one or more values.")
        pattern = list(pattern.values())
    for inner in pattern if type(pattern) is list else ():
        check(inner, depth + 1)


def _wrapper(pattern: Any) -> str | None:
    only = next(iter(pattern)) if type(pattern) is dict and len(pattern) == 1 else None
    return only if only in _WRAPPERS else None


def _forms(pattern: Any) -> list[Any]:
    wrapper = _wrapper(pattern)
    if wrapper == ONE_OF:
        return [form for choice in pattern[ONE_OF] for form in _forms(choice)]
    return _forms(pattern[OPTIONAL]) if wrapper == OPTIONAL else [pattern]


def _fits(value: Any, pattern: Any) -> bool:
    if wrapper := _wrapper(pattern):
        if wrapper == ANY:
            return _kind(value) is _kind(pattern[ANY])
        return any(_fits(value, form) for form in _forms(pattern))
    if _kind(value) is not _kind(pattern):
        return False
    if type(pattern) is str:
        return _words(value) == _words(pattern)
    if type(pattern) is list:
        return len(value) == len(pattern) and all(map(_fits, value, pattern))
    if type(pattern) is dict:
        return value.keys() <= pattern.keys() and all(
            _fits(value[name], inner) if name in value else is_optional(inner)
            for name, inner in pattern.items()
        )
    return bool(value == pattern)


def _words(text: str) -> list[str]:
    return normalize("NFC", text).casefold().split()


def _kind(value: Any) -> type:
    """JSON has one kind of number."""
    return float if type(value) is int else type(value)
