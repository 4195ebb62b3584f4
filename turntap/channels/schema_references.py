"""Following a JSON Schema's references to its own parts."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from turntap.wire.types import Json


class SchemaReferences:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._named: dict[str, Json] | None = None

    def target(self, reference: str) -> Json | None:
        """None where it points to another document, or to nothing."""
        document, _, fragment = reference.partition("#")
        place: Any = self._by_name(document) if document else self._root
        if fragment and not fragment.startswith("/"):
            return self._by_name(f"#{fragment}") if place is not None else None
        for step in unquote(fragment).split("/")[1:]:
            if type(place) is list:
                place = {str(index): item for index, item in enumerate(place)}
            place = place.get(step.replace("~1", "/").replace("~0", "~")) if type(place) is dict else None
        return place if type(place) is dict else None

    def _by_name(self, name: str) -> Json | None:
        if self._named is None:
            self._named = dict(_names_in(self._root))
        return self._named.get(name)


def _names_in(value: Any) -> Iterator[tuple[str, Json]]:
    if type(value) is dict:
        for key, prefix in (("$id", ""), ("$anchor", "#")):
            if type(value.get(key)) is str:
                yield prefix + value[key], value
        value = list(value.values())
    if type(value) is list:
        for member in value:
            yield from _names_in(member)
