"""Gets a request target with raw UTF-8 past httptools, which takes only ASCII there."""

import re

_BEYOND_ASCII = re.compile(rb"[\x80-\xff]")
_REQUEST_LINE = re.compile(rb"[\r\n]*[A-Z-]+ ([^ \r\n]+) ")


def mask_target(head: bytes) -> tuple[bytes, str] | None:
    """Return a request's head with those bytes masked, and its true target. None: the target has no such bytes."""
    line = _REQUEST_LINE.match(head)
    if line is None or line[1].isascii():
        return None
    masked = head[: line.start(1)] + _BEYOND_ASCII.sub(b"_", line[1]) + head[line.end(1) :]
    return masked, line[1].decode("latin-1")
