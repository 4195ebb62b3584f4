"""BFCL's rules for a value, as of bfcl-eval 2026.3.23. Its quirks are kept, so that scores can be compared.

An argument has a list of acceptable values, in which "" means that it may be left out.
"""

from typing import Any

from turntap.suites.misses import Tag
from turntap.suites.patterns import ONE_OF, OPTIONAL
from turntap.wire.neutral import Json

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
_IGNORED = str.maketrans("", "", " ,./-_*^")


def fault(value: Any, accepted: list[Any], declared: Json) -> Tag | None:
    kind, item_kind = _TYPES.get(str(declared.get("type")), str), _TYPES.get(str(declared.get("items")))
    if kind is float and type(value) is int:
        value = float(value)
    shown = _shown_type(accepted)
    if type(value) not in (kind, shown):
        return Tag.WRONG_ARG_TYPE
    if type(value) is kind is list and item_kind and not _items_are(item_kind, value, accepted):
        return Tag.WRONG_ARG_TYPE
    # An answer of another type than the schema's stands for a variable, and is taken to the letter.
    fits = value in accepted if shown not in (None, kind) else _fits(value, accepted, item_kind)
    return None if fits else Tag.WRONG_ARG_VALUE


def is_optional(accepted: list[Any]) -> bool:
    return "" in accepted


def as_pattern(accepted: Any) -> Any:
    """The nearest pattern of ours, to show and to draw a reference call from."""
    values = [_template(value) for value in _listed(accepted) if value != ""] or [""]
    pattern = values[0] if len(values) == 1 else {ONE_OF: values}
    return {OPTIONAL: pattern} if is_optional(_listed(accepted)) else pattern


def _template(value: Any) -> Any:
    if type(value) is list:
        return [_template(item) for item in value]
    return {name: as_pattern(inner) for name, inner in value.items()} if type(value) is dict else value


def _shown_type(accepted: list[Any]) -> type | None:
    return next((type(value) for value in accepted if value != ""), None)


def _items_are(kind: type, items: list[Any], accepted: list[Any]) -> bool:
    """Only one level deep, with no whole number for a float, and not at all where the list is optional."""
    return any(
        type(option) is not list or all(type(item) in (kind, _shown_type(option)) for item in items)
        for option in accepted
    )


def _fits(value: Any, accepted: list[Any], item_kind: type | None) -> bool:
    if type(value) is dict:
        return any(_fits_template(value, template) for template in accepted)
    if type(value) is not list:
        return _plain(value) in map(_plain, accepted)
    lists = [list(option) for option in accepted if type(option) in (list, str)]  # so "" allows []
    if item_kind is dict:
        return any(len(value) == len(option) and all(map(_fits_template, value, option)) for option in lists)
    return list(map(_plain, value)) in (list(map(_plain, option)) for option in lists)


def _fits_template(value: Any, template: Any) -> bool:
    if not (type(value) is type(template) is dict and value.keys() <= template.keys()):
        return False
    return all(
        _plain(value[name]) in map(_plain, _listed(accepted)) if name in value else "" in _listed(accepted)
        for name, accepted in template.items()
    )


def _listed(accepted: Any) -> list[Any]:
    return accepted if type(accepted) is list else [accepted]


def _plain(value: Any) -> Any:
    return value.translate(_IGNORED).lower().replace("'", '"') if type(value) is str else value
