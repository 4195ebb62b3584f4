"""Resolves a JSON Schema's references to its own parts."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from turntap.wire.types import Json


class SchemaReferences:
    """Follows JSON pointers, `$id` and `$anchor` within one schema."""

    def __init__(self, root: Json) -> None:
        self._root = root

    def resolve(self, reference: str) -> Json | None:
        """Return the schema that a `$ref` names, or None if it points to another document or to nothing."""
        document, _, fragment = reference.partition("#")
        node: Any = self._by_name.get(document) if document else self._root
        if fragment and not fragment.startswith("/"):
            return self._by_name.get(f"#{fragment}") if node is not None else None
        for step in unquote(fragment).split("/")[1:]:
            if type(node) is list:
                node = {str(index): item for index, item in enumerate(node)}
            node = node.get(step.replace("~1", "/").replace("~0", "~")) if type(node) is dict else None
        return node if type(node) is dict else None

    @cached_property
    def _by_name(self) -> dict[str, Json]:
        return dict(_find_named_schemas(self._root))


def _find_named_schemas(value: Any) -> Iterator[tuple[str, Json]]:
    if type(value) is dict:
        for key, prefix in (("$id", ""), ("$anchor", "#")):
            if type(value.get(key)) is str:
                yield prefix + value[key], value
        value = list(value.values())
    if type(value) is list:
        for member in value:
            yield from _find_named_schemas(member)
