"""Read and check the parameters in an endpoint's query string."""

from urllib.parse import parse_qsl

from turntap.errors import InputError
from turntap.store.browse import MAX_SEQ
from turntap.text import one_line


class QueryParams:
    """A parsed query string. A blank parameter counts as absent."""

    def __init__(self, encoded: str) -> None:
        self._values = dict(parse_qsl(encoded))

    def text(self, name: str) -> str:
        return self._values.get(name, "")

    def required(self, name: str) -> str:
        if name not in self._values:
            raise InputError(f"This address has no `{name}`. Start again from the list of runs.")
        return self._values[name]

    def number(self, name: str, default: int = 0) -> int:
        text = self.text(name)
        if text and not (text.isdecimal() and len(text) < len(str(MAX_SEQ))):
            raise InputError(f"`{name}` is {one_line(text, 40)} in this address. Give a whole number.")
        return int(text or default)
