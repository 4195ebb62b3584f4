"""Finds credentials in headers, URLs and replies, and redacts them before anything is written."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote_plus

from turntap.http.headers import Headers, header, without_headers
from turntap.wire.encoding import decompress
from turntap.wire.json_values import UnreadableError

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(
    r"authorization|cookie|secret|passw(or)?d|credential|signature|jwt|(^|[-_])(auth|sig|pwd)($|[-_])"
    r"|(api|access|subscription|license)[-_]?key|^(x-.*[-_])?key$|token$",
    re.IGNORECASE,
)
# Only in a URL: OAuth's grants and Azure Functions' `code`, SAML, CAS, sessions and signed links.
_SECRET_PARAMETER = re.compile(
    r"(^|[-_.])(code|verifier|assertion|token|key|ticket|session|sid|otp|pass|hmac)($|[-_.])"
    r"|(auth|sess(ion)?)(code|id|key)|^saml",
    re.IGNORECASE,
)
_INNER_NAME = re.compile(r"(?<![\w.-])[\w.-]++(?==)")
_WORD = re.compile(r"(?<![^\s;=])[^\s;=]++(?!=[^\s;=])")  # a key or a cookie's value, but not its name
_ROUTE = re.compile(r"[^=?]*+\?")  # a fragment that is a path with a query
_USER_INFO = re.compile(r"(?<=://)[^\s/?#]+(?=@)")
_MIN_SECRET_LENGTH = 12  # placeholders such as "ollama" and "EMPTY" are ordinary words in a reply


@lru_cache(maxsize=1024)
def is_secret(name: str) -> bool:
    """Whether a header or query parameter of this name carries a credential."""
    return _SECRET_NAME.search(name) is not None


def _holds_secret(name: str, value: str) -> bool:
    """Whether a query parameter, still encoded, holds a credential. Its value may be a URL with one of its own."""
    inner = unquote_plus(unquote_plus(value))
    names = [unquote_plus(name), *_INNER_NAME.findall(inner.rstrip("="))]
    has_secret_name = any(is_secret(each) or _SECRET_PARAMETER.search(each) for each in names)
    return has_secret_name or _USER_INFO.search(inner) is not None


def redact_headers(headers: Headers) -> Headers:
    return [(name, REDACTED if is_secret(name) else _redact_url(value)) for name, value in headers]


def _redact_url(value: str) -> str:
    """Redact a header that may be a URL, such as Location. A sign-in's redirect has its token in the fragment."""
    if "@" in value:
        value = _USER_INFO.sub(REDACTED, value)
    if "?" not in value and "#" not in value:  # nearly every header, and this runs while a turn waits
        return value
    url, mark, fragment = value.partition("#")
    if fragment:
        fragment = redact_path(fragment) if _ROUTE.match(fragment) else _redact_pairs(fragment)
    return redact_path(url) + mark + fragment


def redact_path(path: str) -> str:
    route, _, query = path.partition("?")
    return f"{route}?{_redact_pairs(query)}" if query else path


def _redact_pairs(encoded: str) -> str:
    pairs = []
    for name, equals, value in (pair.partition("=") for pair in encoded.split("&")):
        pairs.append(name + equals + (REDACTED if equals and _holds_secret(name, value) else value))
    return "&".join(pairs)


def find_secrets(headers: Headers, path: str) -> list[str]:
    """Return the keys in a request, in each spelling in which a server may quote them."""
    words = [word for name, value in headers if is_secret(name) for word in _WORD.findall(value)]
    if "?" in path:
        for name, _, value in (pair.partition("=") for pair in path.partition("?")[2].split("&")):
            if _holds_secret(name, value):
                words += [value, unquote_plus(value, "latin-1")]
    words += [word.replace("/", "\\/") for word in words if "/" in word]  # as some JSON writers spell it
    return [word for word in words if len(word) >= _MIN_SECRET_LENGTH]


def redact_echoes(headers: Headers, body: bytes, secrets: Sequence[str]) -> tuple[Headers, bytes]:
    """Redact the keys that a reply quotes, as a server does above all when it refuses one."""
    for secret in secrets:
        headers = [(name, value.replace(secret, REDACTED)) for name, value in headers]
        body = body.replace(secret.encode("latin-1"), REDACTED.encode())
    return headers, body


def unpack_if_echoed(headers: Headers, body: bytes, secrets: Sequence[str]) -> tuple[Headers, bytes]:
    """Decompress a body that quotes a key, so that the key can be redacted."""
    if header(headers, "content-encoding"):
        with suppress(UnreadableError):
            plain = decompress(body, headers)
            if any(secret.encode("latin-1") in plain for secret in secrets):
                return without_headers(headers, "content-encoding"), plain
    return headers, body
