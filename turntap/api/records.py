"""Makes the API's records from the JSON that the commands print, so that both give the same values."""

from collections.abc import Mapping
from dataclasses import fields
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

RecordT = TypeVar("RecordT", bound="DataclassInstance")


def public_record(kind: type[RecordT], known: Mapping[str, Any]) -> RecordT:
    """Return a `kind` with the values of its fields' names."""
    return kind(**{field.name: _plain(known[field.name]) for field in fields(kind)})


def _plain(value: Any) -> Any:
    """Return the value with strings for our enums, which stay internal, and with tuples for lists."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, dict):
        return {_plain(key): _plain(each) for key, each in value.items()}
    return value
