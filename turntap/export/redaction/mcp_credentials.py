"""Find the credentials that a request holds for its MCP servers, so that a quote of one can be hidden too."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote

from turntap.export.redaction.structure import Place, find_fields
from turntap.store.credentials import could_be_word, find_secrets

_PASSWORD = re.compile(r"://[^\s/?#:]*+:([^\s/?#]+)@")


def find_mcp_credentials(value: Any, place: Place) -> set[str]:
    """Return the credentials in a request or in tools, each as it is and as a URL would hold it."""
    found = {each.encode("latin-1").decode(errors="replace") for each in _find(value, place, "")}
    return found | {quote(each, safe="") for each in found}


def _find(value: Any, place: Place, key: str) -> Iterator[str]:
    """Yield the credentials with a character for each byte, as `find_secrets` reads a header."""
    if isinstance(value, list):
        for inner in value:
            yield from _find(inner, place, key)
    elif isinstance(value, dict):
        fields = find_fields(place, value)
        for name, inner in value.items():
            inner_place = place if place is Place.CREDENTIAL else fields.get(name)
            if inner_place:
                yield from _find(inner, inner_place, name)
    elif isinstance(value, str) and place is Place.CREDENTIAL:
        yield from find_secrets([(key, value.encode(errors="replace").decode("latin-1"))], "")
    elif isinstance(value, str) and place is Place.URL:
        url = value.encode(errors="replace").decode("latin-1")
        yield from find_secrets([], url)
        passwords = (unquote(password, "latin-1") for password in _PASSWORD.findall(url))
        yield from (password for password in passwords if not could_be_word(password))
