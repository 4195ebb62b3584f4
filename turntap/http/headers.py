"""Reads, filters and encodes HTTP/1.1 headers, and frames chunks."""

from string import punctuation
from urllib.parse import quote

Headers = list[tuple[str, str]]
"""Names and values in wire order and case, with repeats kept, decoded as Latin-1."""

LAST_CHUNK = b"0\r\n\r\n"
LABEL_HEADERS = ("x-turntap-run", "x-turntap-episode")
PROXY_HEADERS = frozenset({*LABEL_HEADERS, "host", "expect", "x-turntap-token"})
"""The request headers that are meant for the proxy itself, and are not stored."""

_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-connection", "proxy-authorization", "proxy-authenticate"}
    | {"te", "trailer", "transfer-encoding", "upgrade"}
)


def header(headers: Headers, name: str) -> str | None:
    """Return the first value of the header whose lower-case name is `name`."""
    for key, value in headers:
        if key.lower() == name:
            return value
    return None


def without_headers(headers: Headers, *names: str) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def end_to_end_headers(headers: Headers, also_drop: frozenset[str] = frozenset()) -> Headers:
    """Return the headers less those that describe one connection only, with one Content-Length at most."""
    dropped = _HOP_BY_HOP | also_drop if also_drop else _HOP_BY_HOP
    names = [name.lower() for name, _ in headers]
    at = -1
    for _ in range(names.count("connection")):
        at = names.index("connection", at + 1)
        if headers[at][1] != "keep-alive":  # which nearly every client sends, and which names nothing new
            dropped = dropped.union(split_list(headers[at][1])) - {"content-length"}
    if "transfer-encoding" in names:  # it overrides any length: RFC 9112, 6.3
        dropped = dropped | {"content-length"}
    elif names.count("content-length") > 1:
        first = names.index("content-length")
        headers = headers[: first + 1] + without_headers(headers[first + 1 :], "content-length")
        names = [name.lower() for name, _ in headers]
    return [line for name, line in zip(names, headers, strict=True) if name not in dropped]


def split_list(value: str) -> list[str]:
    """Return the items of a header's comma-separated value, in lower case."""
    return [item.strip(" \t") for item in value.lower().split(",")]


def escape_target(target: str) -> str:
    """Percent-encode a request target's bytes beyond ASCII, so that it can stand in a URL."""
    return quote(target, safe=punctuation, encoding="latin-1", errors="replace")


def readable_target(target: str) -> str:
    """Return a request target for display, with its raw UTF-8 as the text that it stands for."""
    return target.encode("latin-1", "backslashreplace").decode(errors="backslashreplace")


def encode_head(start_line: str, headers: Headers) -> bytes:
    return "\r\n".join([start_line, *map(": ".join, headers), "\r\n"]).encode("latin-1")


def encode_chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


def has_no_body(method: str, status: int) -> bool:
    return method == "HEAD" or status in (204, 304)
