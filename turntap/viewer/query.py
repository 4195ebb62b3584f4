"""The parameters of a question from the page."""

from urllib.parse import parse_qsl

from turntap.errors import InputError
from turntap.store.browse import MAX_SEQ
from turntap.text import one_line


class Query:
    def __init__(self, encoded: str) -> None:
        self._values = dict(parse_qsl(encoded))

    def text(self, name: str) -> str:
        return self._values.get(name, "")

    def required(self, name: str) -> str:
        if name not in self._values:
            raise InputError(f"This address has no `{name}`. Start again from the list of runs.")
        return self._values[name]

    def number(self, name: str, default: int = 0) -> int:
        written = self._values.get(name)
        if written is None:
            return default
        if not (written.isdecimal() and len(written) < len(str(MAX_SEQ))):
            raise InputError(f"`{name}` is {one_line(written, 40)} in this address. Give a whole number.")
        return int(written)
