"""Writes an exchange as a curl command that sends the very bytes that the stack got, and holds no credentials."""

import re
from collections.abc import Iterator
from dataclasses import replace
from shlex import quote

from turntap.http.headers import escape_target, header
from turntap.stacks.upstream import Upstream
from turntap.store.credentials import REDACTED, redact_headers, redact_path
from turntap.text import printable
from turntap.wire.exchange import Exchange

_KEY, _LOGIN = '"$API_KEY"', '"$API_LOGIN"'
_API_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")  # a server's answer depends on these
_KEY_NAME = re.compile(r"(?:[a-z][\w-]*)?(?:key|token)", re.IGNORECASE | re.ASCII)
_PIECE = 900  # characters. A terminal may cut a pasted line that is much longer


def curl_command(exchange: Exchange, upstream: Upstream) -> str:
    """Return a command for a POSIX shell, which takes a key from $API_KEY, and a URL's login from $API_LOGIN."""
    url = _quote_url(_full_url(exchange, upstream))
    lines = [f"curl -sS --globoff --url {url}", *_header_options(exchange, upstream)]
    body = exchange.upstream_body.decode(errors="surrogateescape")
    is_plain = _is_plain(body)
    if is_plain and len(body) <= _PIECE:
        return _continued([*lines, f"--data-raw {quote(body)}"])
    # Linux limits a program's argument to 128 KB. printf is built into the shell, so it has no such limit.
    pieces = [body[start : start + _PIECE] for start in range(0, len(body), _PIECE)]
    printing = [
        "printf %s" if is_plain else "printf %b",
        *map(quote, pieces if is_plain else map(_escape, pieces)),
    ]
    return f"{_continued(printing)} |\n{_continued([*lines, '--data-binary @-'])}"


def _continued(lines: list[str]) -> str:
    return " \\\n  ".join(lines)


def _is_plain(text: str) -> bool:
    """Whether a clipboard and a terminal pass the text on unchanged. A pasted tab may complete a file's name."""
    return "\t" not in text and printable(text) == text


def _escape(text: str) -> str:
    """Return the text as `printf %b` reads it."""
    text = text.replace("\\", "\\\\")
    octal = {
        ord(each): "".join(f"\\0{byte:03o}" for byte in each.encode(errors="surrogateescape"))
        for each in set(text)
        if not _is_plain(each)
    }
    return text.translate(octal)


def _full_url(exchange: Exchange, upstream: Upstream) -> str:
    """Return the request's URL. Any value in the upstream's own query may be a credential, except a version."""
    path = "/" + escape_target(exchange.upstream_path).removeprefix("/")  # or it would extend the host
    pairs = [pair.partition("=") for pair in upstream.query.split("&") if pair]
    query = "&".join(f"{name}={value if name == 'api-version' else REDACTED}" for name, _, value in pairs)
    return upstream.url + replace(upstream, prefix="", query=query).request_target(path)


def _quote_url(url: str) -> str:
    """Quote a URL. A key in its query becomes the variable, and any other credential there is left out."""
    route, _, query = redact_path(url).partition("?")
    pairs = []
    for pair in query.split("&") if query else ():
        name, _, value = pair.partition("=")
        if value != REDACTED:
            pairs.append(quote(pair))
        elif _KEY_NAME.fullmatch(name):
            pairs.append(f"{name}={_KEY}")
    return quote(f"{route}?") + "'&'".join(pairs) if pairs else quote(route)


def _header_options(exchange: Exchange, upstream: Upstream) -> Iterator[str]:
    headers = redact_headers(exchange.request_headers)
    about_body = ("content-type", "content-encoding") if exchange.sent_body is None else ()
    kept = [
        (name, value)
        for name, value in headers
        if name.lower() in (*about_body, *_API_HEADERS) and value.isascii() and value.isprintable()
    ]
    if header(kept, "content-type") is None:
        kept.insert(0, ("Content-Type", "application/json"))
    yield from (f"-H {quote(f'{name}: {value}')}" for name, value in kept)

    secret = dict.fromkeys(name.lower() for name, value in headers if value == REDACTED)
    is_key_translated = "x-api-key" in secret and exchange.sent_path
    if "authorization" in secret or is_key_translated:
        yield '-H "Authorization: Bearer $API_KEY"'
    elif upstream.basic_auth:  # it is sent only for a request with no authorization of its own
        yield f"--user {_LOGIN}"
    yield from (f'-H "{name}: $API_KEY"' for name in secret if _KEY_NAME.fullmatch(name))
