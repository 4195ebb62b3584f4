"""Reads a JSON file one value at a time, so that memory is needed only for the largest of them.

Python's own decoder reads each value, as it does for `parse_json`. ijson is stricter than real captures: it refuses NaN
and bytes that are not UTF-8, and refuses or changes half a surrogate pair.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from turntap.wire.exact_numbers import read_number
from turntap.wire.json_values import (
    TOO_DEEP,
    CutError,
    TooBigError,
    UnreadableError,
    check_density,
    parse_json,
)

READ_SIZE = 1 << 20
_MARGIN = 32  # characters. What ends or fails this near the end of the text may go on in the file.
_SPACE = re.compile(r"[ \t\r\n]*+")
_NUMBER_END = re.compile(r"[.eE+-]{0,2}")  # what is left over where a file breaks off within a number
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, parse_int=read_number, parse_float=read_number)
_SKIPPER = json.JSONDecoder(parse_int=len, parse_float=len)  # quicker, for a value that is not wanted


class JsonStream:
    """A place in a JSON file. Its methods raise the errors of `parse_json`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._decode = codecs.getincrementaldecoder("utf-8-sig")("replace").decode
        self._text, self._at, self._is_whole = "", 0, False
        self._dropped = self._dropped_lines = self._dropped_columns = 0  # of the text before `_text`

    @property
    def line(self) -> int:
        return self._locate(self._at)[0]

    def peek(self) -> str:
        """Return the next character that is not space, or "" at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        return self._parse(_DECODER)

    def skip(self) -> None:
        self._parse(_SKIPPER)

    def each_key(self) -> Iterator[str]:
        """Go through the object that begins here. Read or skip each key's value before asking for the next."""
        for _ in self._members("}"):
            if self.peek() != '"':
                raise self._unexpected("Expecting property name enclosed in double quotes")
            key = self.value()
            self._expect(":")
            yield key

    def each_item(self) -> Iterator[None]:
        """Go through the array that begins here. Read or skip each item before asking for the next."""
        return self._members("]")

    def check_end(self) -> None:
        if self.peek():
            raise self._error("Extra data", self._at)

    def _members(self, closing: str) -> Iterator[None]:
        self._at += 1
        if self.peek() != closing:
            yield
            while self.peek() != closing:
                self._expect(",")
                yield
        self._at += 1

    def _expect(self, delimiter: str) -> None:
        if self.peek() != delimiter:
            raise self._unexpected(f"Expecting '{delimiter}' delimiter")
        self._at += 1

    def _parse(self, decoder: json.JSONDecoder) -> Any:
        self.peek()
        while True:
            try:
                value, end = decoder.raw_decode(self._text, self._at)
            except RecursionError:
                raise TooBigError(TOO_DEEP) from None
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or len(self._text) - error.pos < _MARGIN
                if not may_go_on or self._is_whole:
                    kind = CutError if may_go_on and self._is_cut() else UnreadableError
                    raise self._error(error.msg, error.pos, kind) from None
            else:
                if self._is_whole or len(self._text) - end >= _MARGIN:
                    self._at = end
                    return value
            self._read_more()

    def _read_more(self) -> bool:
        """Drop the text that was read, and at least double the rest, so that a long value takes linear time."""
        if self._is_whole:
            return False
        line, column = self._locate(self._at)
        self._dropped, self._dropped_lines, self._dropped_columns = (
            self._dropped + self._at,
            line - 1,
            column - 1,
        )
        data = self._file.read(max(READ_SIZE, len(self._text) - self._at))
        self._is_whole = not data
        self._text, self._at = self._text[self._at :] + self._decode(data, self._is_whole), 0
        check_density(self._text.encode())
        return True

    def _is_cut(self) -> bool:
        try:
            parse_json(self._text[self._at :])
        except UnreadableError as error:
            return isinstance(error, CutError)
        return False

    def _locate(self, position: int) -> tuple[int, int]:
        lines = self._text.count("\n", 0, position)
        column = position - self._text.rfind("\n", 0, position) + (0 if lines else self._dropped_columns)
        return self._dropped_lines + lines + 1, column

    def _unexpected(self, message: str) -> UnreadableError:
        is_cut = self._is_whole and _NUMBER_END.fullmatch(self._text, self._at)
        return self._error(message, self._at, CutError if is_cut else UnreadableError)

    def _error(
        self, message: str, position: int, kind: type[UnreadableError] = UnreadableError
    ) -> UnreadableError:
        line, column = self._locate(position)
        return kind(f"is not JSON ({message}: line {line} column {column} (char {self._dropped + position}))")
