"""Finds and redacts the credentials in headers, URLs and sign-in forms. `echoes` redacts those that a reply quotes."""

import re
from base64 import b64decode
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote_plus

from turntap.http.headers import Headers

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(
    r"authori[sz]ation|authentication|cookie|secret|pass(w(or)?d|phrase|code)|credential|signature|jwt|bearer"
    r"|(^|[-_])(o?auth[nz]?|sig|pwd|pass|psk|otp|assertion|hmac)($|[-_])"
    r"|(api|access|subscription|license|auth|app|private|master)[-_]?key|(^|[-_])keys?$|token$|-(token|key)-v?\d+$",
    re.IGNORECASE,
)
# These name a request, a cache entry, a quota or a CORS rule, and give no access.
_HARMLESS_NAME = re.compile(
    r"(^|[-_])(idempotency|cache|surrogate|partition|routing|affinity|public|websocket)[-_]keys?$"
    r"|rate-?limit-(.*-)?(limit|remaining|reset)($|-)|(^|-)per-token$|^access-control-(allow|expose|request)-",
    re.IGNORECASE,
)
# Under any name: a scheme with its token, a key with a vendor's prefix, a JWT, or a key as a WebSocket protocol.
_SECRET_VALUE = re.compile(
    r"(?<![\w-])(?:[Bb]earer +([^\s\",;=]{8,}+)(?:=++(?![\w\"])|(?!=))|((?:sk-|gsk_|hf_|xai-|nvapi-|AIza)[\w-]{20,})"
    r"|(eyJ[\w-]++\.[\w-]++\.[\w-]++)|[\w-]*api-key\.([^\s,]+))"
)
# A quicker search, which each of those passes.
_SECRET_HINT = re.compile(r"earer |sk[-_]|hf_|xai-|api-|AIza|eyJ")
_JSON_MEMBER = re.compile(r'"([\w.-]++)"\s*+:\s*+"((?:[^"\\]|\\.)++)"')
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
_FORM = re.compile(r"[\w.%+\[\]-]++=\S*+\s*+")
_URL = re.compile(r"://[^\s\"'<>]++")
_MIN_PASSWORD_LENGTH = 4
_MIN_SECRET_LENGTH = 12  # placeholders such as "ollama" and "EMPTY" are ordinary words in a reply


@lru_cache(maxsize=1024)
def is_secret(name: str) -> bool:
    """Whether a header or query parameter of this name carries a credential."""
    return _SECRET_NAME.search(name) is not None and _HARMLESS_NAME.search(name) is None


def _holds_secret(name: str, value: str) -> bool:
    """Whether a query parameter, still encoded, holds a credential. Its value may be a URL with one of its own."""
    inner = unquote_plus(unquote_plus(value))
    names = [unquote_plus(name), *_INNER_NAME.findall(inner.rstrip("="))]
    has_secret_name = any(is_secret(each) or _SECRET_PARAMETER.search(each) for each in names)
    return has_secret_name or _USER_INFO.search(inner) is not None


def _keys_in_value(value: str) -> list[str]:
    """Return the keys that a header's value shows by its form, whatever the header's name."""
    if len(value) < _MIN_SECRET_LENGTH:
        return []
    keys = []
    if _SECRET_HINT.search(value):
        keys = [match[match.lastindex or 0] for match in _SECRET_VALUE.finditer(value)]
    if '"' in value:  # a gateway's settings, as JSON
        keys += [text for name, text in _JSON_MEMBER.findall(value) if is_secret(name)]
    return keys


def redact_headers(headers: Headers) -> Headers:
    return [(name, _redact_header(name, value)) for name, value in headers]


@lru_cache(maxsize=512)  # a client sends the same headers with every turn
def _redact_header(name: str, value: str) -> str:
    return REDACTED if is_secret(name) or _keys_in_value(value) else _redact_url(value)


def redact_urls(text: str) -> str:
    """Redact the credentials of each URL in a text."""
    return _URL.sub(lambda url: _redact_url(url[0]), text)


def redact_form(text: str) -> str:
    """Redact the credentials in a form's body. Return any other text as it is."""
    return _redact_pairs(text) if _FORM.fullmatch(text) else text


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
    """Return the keys in headers and a path, but for those so short that they may be ordinary words."""
    words: list[str] = []
    for name, value in headers:
        if len(value) >= _MIN_SECRET_LENGTH:
            words += _header_secrets(name, value)
    return words + _query_secrets(path.partition("?")[2]) if "?" in path else words


@lru_cache(maxsize=512)
def _header_secrets(name: str, value: str) -> tuple[str, ...]:
    words = _keys_in_value(value)
    if is_secret(name):
        words += _WORD.findall(value)
    elif "?" in value or "#" in value:
        words += _query_secrets(re.sub("[?#]", "&", value).partition("&")[2])
    return tuple(word for word in dict.fromkeys(words) if len(word) >= _MIN_SECRET_LENGTH)


def _query_secrets(query: str) -> list[str]:
    words = []
    for name, _, value in (pair.partition("=") for pair in query.split("&")):
        if _holds_secret(name, value):
            as_sent = value.encode().decode("latin-1") if max(value, default="") > "\xff" else value
            words += [as_sent, unquote_plus(as_sent, "latin-1")]
    return [word for word in dict.fromkeys(words) if len(word) >= _MIN_SECRET_LENGTH]


def find_passwords(headers: Headers) -> list[str]:
    """Return what a server gets by decoding a Basic login: `user:password`, and the password alone."""
    words = []
    for name, value in headers:
        if value.startswith(("Basic ", "basic ", "BASIC ")) and is_secret(name):
            with suppress(ValueError):
                login = b64decode(value[6:].strip() + "==").decode("latin-1")
                user, _, password = login.partition(":")
                words += [login, password] if password else [user]  # some services take a key as the user
    return [word for word in words if len(word) >= _MIN_PASSWORD_LENGTH]


def could_be_word(password: str) -> bool:
    """Whether a model's answer might hold this password by chance."""
    is_plain = password.isalpha() or password.isdecimal() or len(password) < 7
    return is_plain and len(password) < _MIN_SECRET_LENGTH
