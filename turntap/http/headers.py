"""HTTP/1.1's framing."""

Headers = list[tuple[str, str]]
"""In wire order and case, repeats kept, decoded as Latin-1."""

LAST_CHUNK = b"0\r\n\r\n"
LABEL_HEADERS = frozenset({"x-turntap-run", "x-turntap-episode"})
FOR_THE_PROXY = LABEL_HEADERS | {"host", "expect", "x-turntap-token"}
"""A request's headers that speak to whoever takes it in, and are not stored."""

_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-connection", "proxy-authorization", "proxy-authenticate"}
    | {"te", "trailer", "transfer-encoding", "upgrade"}
)


def header(headers: Headers, name: str) -> str | None:
    """The first value of the header whose lower-case name is `name`."""
    for key, value in headers:
        if key.lower() == name:
            return value
    return None


def head(start_line: str, headers: Headers) -> bytes:
    return "\r\n".join([start_line, *map(": ".join, headers), "\r\n"]).encode("latin-1")


def as_chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


def has_no_body(method: str, status: int) -> bool:
    return method == "HEAD" or status in (204, 304)


def without(headers: Headers, *names: str) -> Headers:
    return [line for line in headers if line[0].lower() not in names]


def end_to_end(headers: Headers, also_drop: frozenset[str] = frozenset()) -> Headers:
    """Less the headers that describe one connection only."""
    dropped = _HOP_BY_HOP | also_drop if also_drop else _HOP_BY_HOP
    names = [name.lower() for name, _ in headers]
    if "connection" in names:
        named = headers[names.index("connection")][1].lower().replace(" ", "").split(",")
        dropped = dropped.union(named) - {"content-length"}
    return [line for name, line in zip(names, headers, strict=True) if name not in dropped]
