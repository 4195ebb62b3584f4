"""Reads a reply's head that the strict parser refused, as common clients would, or says what is wrong with it.

It does no I/O. A message quotes little of the reply, since a port that echoes would hand back the request's keys.
"""

import re
from dataclasses import dataclass

from turntap.http.headers import Headers, split_list

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_STATUS_LINE = re.compile(r"HTTP/\d(?:\.\d)?[ \t]+([1-9]\d\d)(?:[ \t]([^\r\0]*))?")
_HEADER_LINE = re.compile(r"([^:\r\0]*):([^\r\0]*)")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_LENGTH = re.compile(r"[0-9]{1,18}")
_MAX_QUOTE = 24
_OTHER_PROTOCOLS = (
    (re.compile(rb"[\x15\x16]\x03"), "it is TLS, so the address needs https://"),
    (re.compile(rb"\x00\x00.[\x04\x07]\x00", re.DOTALL), "it is HTTP/2, as on a gRPC port"),
)


class InvalidHttpError(Exception):
    """A reply cannot be forwarded safely. The message is a clause that says why."""


@dataclass
class ReplyHead:
    """A final head, with the one framing that its body has."""

    status: int
    reason: str
    headers: Headers
    framing: Headers  # empty where the body ends with the connection
    rest: bytes  # what came after the head


def read_head(data: bytes) -> ReplyHead | None:
    """Return the first head that is not 1xx, or None until it is whole. Raise InvalidHttpError."""
    while True:
        data = data.lstrip(b"\r\n")
        _check_protocol(data)
        end = _END_OF_HEAD.search(data)
        if end is None:
            return None
        first, *lines = (
            line.removesuffix("\r") for line in data[: end.start()].decode("latin-1").split("\n")
        )
        data = data[end.end() :]
        status_line = _STATUS_LINE.fullmatch(first)
        if status_line is None:
            raise InvalidHttpError(f"its status line is {_quote(first)}")
        status = int(status_line[1])
        if status == 101:
            raise InvalidHttpError("it switches protocols (101), which nobody asked for")
        if status >= 200:
            headers = _read_headers(lines)
            return ReplyHead(status, status_line[2] or "", headers, _choose_framing(headers), data)


def _check_protocol(data: bytes) -> None:
    if not b"HTTP/".startswith(data[:5]):
        known = (reason for start, reason in _OTHER_PROTOCOLS if start.match(data))
        raise InvalidHttpError(next(known, f"it begins with {_quote(data[:_MAX_QUOTE].decode('latin-1'))}"))


def _read_headers(lines: list[str]) -> Headers:
    headers: Headers = []
    for number, line in enumerate(lines, 2):
        if headers and line.startswith((" ", "\t")):  # a folded line continues the one before
            name, value = headers.pop()
            line = f"{name}:{value} " + line.lstrip(" \t")
        found = _HEADER_LINE.fullmatch(line)
        if found is None:
            name, colon, _ = line.partition(":")
            fault = f"the header {_quote(name)} has a forbidden character" if colon else "there is no colon"
            raise InvalidHttpError(f"in line {number} of its head, {fault}")
        name, value = found[1].strip(" \t"), found[2].strip(" \t")
        if name.lower() == "content-length":  # "5, 5" is two headers that a gateway joined
            headers += [(name, length) for length in split_list(value)]
        else:
            headers.append((name, value))
    return [(name, value) for name, value in headers if _HEADER_NAME.fullmatch(name)]  # httpx refuses others


def _choose_framing(headers: Headers) -> Headers:
    codings = set(_list_values(headers, "transfer-encoding")) - {"identity", ""}
    if codings - {"chunked"}:
        raise InvalidHttpError(f"it has the Transfer-Encoding {_quote(min(codings - {'chunked'}))}")
    if codings:
        return [("Transfer-Encoding", "chunked")]
    lengths = _list_values(headers, "content-length")
    for length in lengths:
        if not _LENGTH.fullmatch(length):
            raise InvalidHttpError(f"its Content-Length is {_quote(length)}")
        if int(length) != int(lengths[0]):
            raise InvalidHttpError(f"its Content-Length is both {lengths[0]} and {length}")
    return [("Content-Length", length) for length in lengths[:1]]


def _list_values(headers: Headers, name: str) -> list[str]:
    return [item for key, value in headers if key.lower() == name for item in split_list(value)]


def _quote(text: str) -> str:
    return ascii(text[:_MAX_QUOTE].partition("?")[0])
