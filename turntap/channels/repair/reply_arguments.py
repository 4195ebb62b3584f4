"""Follows a call's JSON arguments as they stream, to say where each string value begins."""

import json
import re
from collections.abc import Iterator

from turntap.wire.json_values import MAX_DEPTH
from turntap.wire.types import JsonPath

_SCAN_STEP = 2**16  # no other thread runs during one search
_STRUCTURE = re.compile(r'["{}\[\],]')
_STRING_CONTENT = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)


class ArgumentScanner:
    """Scans each character once. It does not check the JSON: on any that is broken, it only gives wrong paths."""

    def __init__(self) -> None:
        self.is_closed = False  # the outermost value has ended
        self._path: list[str | int | None] = []  # None: an object's key comes next
        self._in_string = self._after_backslash = False
        self._key: list[str] | None = None  # the pieces of a key that is being read

    def feed(self, text: str) -> Iterator[JsonPath]:
        """Yield the path of each string value that begins in this piece."""
        for start in range(0, len(text), _SCAN_STEP):
            yield from self._scan(text[start : start + _SCAN_STEP])

    def _scan(self, text: str) -> Iterator[JsonPath]:
        position, path = 0, self._path
        while position < len(text) and len(path) <= MAX_DEPTH:
            if self._in_string:
                position = self._skip_string(text, position)
                continue
            if not (found := _STRUCTURE.search(text, position)):
                return
            mark, position = found[0], found.end()
            if mark == '"':
                self._in_string = True
                if path and path[-1] is None:
                    self._key = []
                else:
                    yield tuple("" if step is None else step for step in path)
            elif mark in "{[":
                path.append(None if mark == "{" else 0)
            elif path and mark == ",":
                path[-1] = path[-1] + 1 if type(path[-1]) is int else None
            elif path:
                path.pop()
                self.is_closed = not path

    def _skip_string(self, text: str, start: int) -> int:
        found = _STRING_CONTENT.match(text, start + self._after_backslash)
        end = found.end() if found else start
        self._after_backslash = text.startswith("\\", end)
        if self._key is not None:
            self._key.append(text[start : end + self._after_backslash])
        if text.startswith('"', end):
            self._in_string, self.is_closed = False, not self._path
            if self._key is not None:
                self._path[-1], self._key = _decode_key("".join(self._key)), None
        return end + 1


def _decode_key(written: str) -> str:
    try:
        return str(json.loads(f'"{written}"')) if "\\" in written else written
    except ValueError:
        return written
