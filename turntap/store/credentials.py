"""Keeping credentials off the disk."""

import re
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import unquote_plus

from turntap.wire.exchange import Headers

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(
    r"authorization|cookie|secret|passw(or)?d|credential|signature|jwt|(^|[-_])(auth|sig|pwd)($|[-_])"
    r"|(api|access|subscription|license)[-_]?key|^(x-.*[-_])?key$|token$",
    re.IGNORECASE,
)
_SHORTEST_ECHO = 12  # placeholders such as "ollama" and "EMPTY" are ordinary words in a reply


@lru_cache(maxsize=1024)
def is_secret(name: str) -> bool:
    """Whether a header or query parameter of this name carries a credential."""
    return _SECRET_NAME.search(name) is not None


def redact_headers(headers: Headers) -> Headers:
    return [(line[0], REDACTED) if is_secret(line[0]) else line for line in headers]


def redact_path(path: str) -> str:
    route, _, query = path.partition("?")
    if not query:
        return path
    pairs = [pair.partition("=") for pair in query.split("&")]
    kept = [
        name + equals + (REDACTED if is_secret(unquote_plus(name)) else value)
        for name, equals, value in pairs
    ]
    return f"{route}?{'&'.join(kept)}"


def secrets_in(headers: Headers, path: str) -> list[str]:
    pairs = [pair.partition("=")[::2] for pair in path.partition("?")[2].split("&")]
    values = [value.rpartition(" ")[2] for name, value in (*headers, *pairs) if is_secret(name)]
    return [value for value in values if len(value) >= _SHORTEST_ECHO]


def redact_echoes(body: bytes, secrets: Sequence[str]) -> bytes:
    """A server that refuses a key may quote it."""
    for secret in secrets:
        body = body.replace(secret.encode("latin-1"), REDACTED.encode())
    return body
