"""Edits a request's body without changing the original, which other attempts of the turn still need."""

from copy import copy
from typing import Any

from turntap.wire.types import Json, JsonPath


class BodyCopy:
    """A copy of a body that shares every part that was not opened, so an edit costs only the path to it."""

    def __init__(self, original: Json) -> None:
        self.body = dict(original)
        self._copied: set[JsonPath] = set()

    def open(self, path: JsonPath) -> Any:
        """Return the object or the list at a path, which may now be changed in place."""
        node: Any = self.body
        for depth, step in enumerate(path, 1):
            if path[:depth] not in self._copied:
                self._copied.add(path[:depth])
                node[step] = copy(node[step])
            node = node[step]
        return node
